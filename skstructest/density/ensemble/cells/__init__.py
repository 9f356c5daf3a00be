"""How likely each cell is, given the rest of its row."""
