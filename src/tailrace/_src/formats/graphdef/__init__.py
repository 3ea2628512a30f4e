"""Graphs as TensorFlow GraphDefs. Each primitive has a rule that spells it in TensorFlow's operations."""
