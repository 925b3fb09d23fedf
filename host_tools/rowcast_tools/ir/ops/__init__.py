"""Every op, each defined once: what it reads, its exact arithmetic and its kernel."""
