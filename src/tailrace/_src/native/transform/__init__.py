"""Plan to plan: fusing, then scheduling loops, then placing buffers. Start at `fuse.py`."""
