"""What every layer needs: types, the table of operations, shared arguments, memory and streams."""
