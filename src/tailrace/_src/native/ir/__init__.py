"""The second IR: expressions, steps and schedules, with a printer and a verifier. Start at `plan.py`."""
