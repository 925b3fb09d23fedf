"""Runs a bundle on a user's inputs, and reads, scores and draws its results."""
