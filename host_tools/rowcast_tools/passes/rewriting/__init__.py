"""Changes to a graph: for what the user wants from it, and for the RAM that it takes."""
