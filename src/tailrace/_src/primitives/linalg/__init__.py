"""Products and factorisations of matrices. Start at `matmul.py`."""
