"""The native library that compiled graphs call, itself generated. Start at `heap.py`."""
