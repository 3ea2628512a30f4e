"""Plan to plan: fusing, placing buffers and scheduling loops. Start at `fuse.py`."""
