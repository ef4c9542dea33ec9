"""What every layer needs: Call, the table of operations, types, memory and streams."""
