"""What `import tf_keras` finds under `tailrace run`, whether or not Keras 2 is installed."""

import importlib
import sys

importlib.import_module("tensorflow")
sys.modules.pop("tf_keras", None)
importlib.import_module("tf_keras")
