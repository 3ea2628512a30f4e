"""Variables, modules, specs and the other objects that hold tensors. Start at `variable.py`."""
