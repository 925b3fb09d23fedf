"""What the stages pass to each other: the graph, its ops, and a bundle's descriptions."""
