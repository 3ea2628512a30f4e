"""Turns Python control flow on tensors into graph control flow."""
