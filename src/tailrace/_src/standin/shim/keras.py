"""What `import keras` finds under `tailrace run`. It imports the real one, which then runs on tailrace."""

import importlib
import sys

importlib.import_module("tensorflow")
del sys.modules["keras"]
importlib.import_module("keras")
