"""Works out the sizes that XLA must know beforehand. Start at `probe.py`."""
