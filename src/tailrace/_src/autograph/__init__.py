"""Turns Python's control flow on tensors into that of a graph. Start at `conversion.py`.

`rewrite` makes a function call `runtime`. Below that come `captures`, `values` and `state`, in this order.
"""
