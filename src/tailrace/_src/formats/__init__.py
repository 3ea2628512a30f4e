"""Every file that tailrace reads or writes. Start at `files.py`, through which all of them are written."""
