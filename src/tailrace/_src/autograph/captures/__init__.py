"""Notes what traced code reads and draws from outside its arguments. Start at `reads.py`."""
