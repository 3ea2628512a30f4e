"""What `import keras` finds under `tailrace run`. It imports the real one, which then runs on tailrace."""

import importlib
import sys

import tailrace

tailrace.stand_in_for_tensorflow()
del sys.modules["keras"]
importlib.import_module("keras")
