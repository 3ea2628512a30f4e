"""Turns a graph into a plan: loop nests, matrix products and the driver's other steps."""
