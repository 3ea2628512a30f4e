"""The `tf.*` functions, written over the primitives."""
