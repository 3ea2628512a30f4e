"""The functions of `tf`, written over primitives.

Each file lists its public names in `EXPORTS`. Start at `nn/layers.py` for a typical one.
"""
