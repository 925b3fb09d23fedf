"""Changes to a graph between reading it and planning it."""
