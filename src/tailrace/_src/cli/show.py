"""`tailrace show`."""

from __future__ import annotations

import sys

from tailrace._src.core.errors import OpError


def show(folder: str) -> int:
    """Print what a SavedModel holds, and return the exit status."""
    from tailrace._src.formats.saved_model.read.describe import describe

    try:
        listing = describe(folder)
    except (OSError, OpError) as error:
        print(f"tailrace show: {getattr(error, 'message', error)}", file=sys.stderr)
        return 1
    print(listing)
    return 0
