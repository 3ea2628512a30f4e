"""`python replay_saved.py LIBRARY FOLDER` calls each model in a folder, as a process without their source."""

import importlib
import sys
from pathlib import Path

import numpy as np

tf = importlib.import_module(sys.argv[1])


def outputs(model):
    """Call the function on the saved arguments. Return its results, and then the variables' values."""
    given = iter(model.arguments)

    def fill(spec):
        if isinstance(spec, tf.TensorSpec):
            return tf.convert_to_tensor(next(given))
        return next(given) if type(spec).__name__ == "VariableSpec" else spec

    args, kwargs = tf.nest.map_structure(fill, model.f.structured_input_signature)
    tf.random.set_seed(1)
    results = tf.nest.flatten(model.f(*args, **kwargs), expand_composites=True)
    return [np.asarray(y) for y in (*results, *model.state) if y is not None]


for folder in sorted(Path(sys.argv[2]).glob("*/")):
    print(folder.name, flush=True)
    np.savez(f"{folder}.{sys.argv[1]}.npz", *outputs(tf.saved_model.load(str(folder))))
