"""Reading arrays of any library, with their masks, labels and units, and making their results."""
