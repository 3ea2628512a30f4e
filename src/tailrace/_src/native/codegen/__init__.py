"""Writes a plan as LLVM text. Start at `driver.py`."""
