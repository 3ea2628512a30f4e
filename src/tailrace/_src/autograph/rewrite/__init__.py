"""Python to Python: one pass for each construct, which turns it into a call of the runtime."""
