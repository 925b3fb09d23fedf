"""Takes work out of a graph, and changes none of its results."""
