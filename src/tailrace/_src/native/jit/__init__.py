"""Builds LLVM text, compiles it, caches it and links it. Start at `linker.py`."""
