"""What Python code asks of the operating system. `posix.py` and `windows.py` have the same functions.

Generated code has its own half of this layer, `native/jit/system/`, as it may be written for another system.
"""

import sys

if sys.platform == "win32":
    from tailrace._src.core.system import windows as host
else:
    from tailrace._src.core.system import posix as host

__all__ = ["host"]
