"""Reading arrays of any library, with their masks, indexes and units, and making their results."""
