"""Turns the float form into an int8 graph, by what real samples give it."""
