"""Damages models and checkpoints at random. Reading one must work, or fail with an error that says why.

TAILRACE_FUZZ_FILES=20 tries twenty times as many.
"""

import contextlib
import hashlib
import json
import os
import random
import shutil

import numpy as np
import pytest

import tailrace as tf
from tailrace._src.formats import protos, trackable
from tailrace._src.formats.bundle import bundle
from tailrace._src.formats.saved_model import folders
from tailrace._src.formats.saved_model.read.describe import describe

SCALE = int(os.environ.get("TAILRACE_FUZZ_FILES", "1"))
CLEAR = (tf.errors.DataLossError, tf.errors.UnimplementedError, tf.errors.NotFoundError)
NUMBERS = [0, 1, -1, 2, 3, 7, 9, 20, 21, 64, 1000, 2**20, 2**31 - 1, -(2**31), 2**40, 2**63 - 1]
TEXTS = ["", "..", "../../x", "__class__", "a:b:c:d", "^", "x:y:99999999999", "{0.real}", "%s", '"\n;', "é\0"]


class Model(tf.Module):
    def __init__(self):
        self.w = tf.Variable(np.eye(3, dtype="float32"), name="w")
        self.parts = {"steps": [tf.Variable(0), tf.Variable(["a", "bc"])]}
        self.offset = tf.constant([1.0, 2.0, 3.0])

    @tf.function(input_signature=[tf.TensorSpec([None, 3])])
    def __call__(self, x):
        self.parts["steps"][0].assign_add(1)
        y = tf.nn.softmax(x @ self.w + self.offset)
        return {"y": tf.concat([y[:, 1:], tf.gather(x, [0], axis=1)], 1) if y[0, 0] > 0 else -y}

    @tf.function
    def repeat(self, x, count, scale=2.0):
        rows = tf.TensorArray(tf.float32, count)
        for i in tf.range(count):
            rows = rows.write(i, x * scale)
        return rows.stack()


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("original"), Model()
    model.repeat.get_concrete_function(tf.TensorSpec([2]), tf.TensorSpec([], tf.int32))
    tf.saved_model.save(model, folder)
    return folder


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "model")


def with_other_bytes(data, rng):
    start = rng.randrange(len(data))
    noise = rng.randbytes(rng.choice([1, 1, 2, 8]))
    return rng.choice(
        [
            data[:start],
            data[:start] + noise + data[start + len(noise) :],
            data[:start] + bytes([data[start] ^ 1 << rng.randrange(8)]) + data[start + 1 :],
            data[:start] + b"\xff" * 9 + data[start:],
            data[:start] + data[rng.randrange(len(data)) :],
        ]
    )


def is_repeated(field):
    # Old releases of protobuf have only the label, and new ones only the property.
    return field.is_repeated if hasattr(field, "is_repeated") else field.label == field.LABEL_REPEATED


def fields_of(message):
    """Yield each field that is set, in a message and in all that it holds."""
    for field, value in message.ListFields():
        yield message, field
        if field.message_type and field.message_type.GetOptions().map_entry:
            inner = [value[key] for key in sorted(value)]
        else:
            inner = value if is_repeated(field) else [value]
        for item in inner:
            if hasattr(item, "ListFields"):
                yield from fields_of(item)


def change_a_field(message, rng):
    """Unlike damage to bytes, this gets past the parser."""
    found = list(fields_of(message))
    owner, field = rng.choice(found)
    value = getattr(owner, field.name)
    if rng.random() < 0.1 or (field.message_type and not is_repeated(field)):
        owner.ClearField(field.name)
    elif field.message_type:
        del value[rng.choice(sorted(value) if hasattr(value, "keys") else range(len(value)))]
    else:
        alike = [getattr(other, f.name) for other, f in found if f is field]
        alike = [x for items in alike for x in items] if is_repeated(field) else alike
        odd = {str: TEXTS, bytes: [text.encode() for text in TEXTS]}.get(type(alike[0]), NUMBERS)
        new = rng.choice(rng.choice([alike, odd]))
        try:
            if is_repeated(field):
                value[rng.randrange(len(value))] = new
            else:
                setattr(owner, field.name, new)
        except (TypeError, ValueError):
            owner.ClearField(field.name)


def attempt(read, seed):
    """Return what was read, or None after a clear error."""
    try:
        return read()
    except CLEAR as error:
        assert len(str(error)) < 5000, seed
    except Exception as error:
        raise AssertionError(f"seed {seed}") from error
    return None


def survivors(folder, path, damage, count, runs=4):
    """Load `count` damaged copies of a file. Return the share that loaded."""
    data, loaded = path.read_bytes(), 0
    for seed in range(count * SCALE):
        path.write_bytes(damage(data, random.Random(seed)))
        if seed % 4 == 0:
            attempt(lambda: describe(folder), seed)
        if (model := attempt(lambda: tf.saved_model.load(folder), seed)) is not None:
            loaded += 1
            if callable(model) and loaded <= runs * SCALE:
                # This function has no loop, so whatever it has become, it ends.
                with contextlib.suppress(tf.errors.OpError, TypeError, ValueError, tf.FallbackWarning):
                    model(tf.ones([2, 3]))
    return loaded / (count * SCALE)


def test_damaged_bytes_of_a_model(folder):
    assert survivors(folder, folder / folders.MODEL, with_other_bytes, 100) < 0.6


def test_changed_fields_of_a_model(folder):
    def damage(data, rng):
        model = protos.SavedModel.FromString(data)
        graph = model.meta_graphs[0]
        for _ in range(rng.choice([1, 1, 3])):
            change_a_field(rng.choice([graph.graph_def.library, graph.object_graph_def]), rng)
        return model.SerializeToString()

    assert 0.1 < survivors(folder, folder / folders.MODEL, damage, 120) < 0.8


def test_changed_graphs_with_a_fitting_digest(folder):
    def damage(data, rng):
        head, body = data.split(b"\n", 1)
        lists = [tree := json.loads(body)]
        for items in lists:
            inner = items.values() if isinstance(items, dict) else items
            lists += [x for x in inner if isinstance(x, (list, dict)) and x]
        items = rng.choice(lists)
        key = rng.choice(list(items) if isinstance(items, dict) else range(len(items)))
        items[key] = json.loads(json.dumps(rng.choice(rng.choice([NUMBERS[:6], NUMBERS, TEXTS, lists[3:]]))))
        body = json.dumps(tree).encode()
        digest = hashlib.sha256((folder / folders.MODEL).read_bytes() + body).hexdigest()
        return head[: -len(digest)] + digest.encode() + b"\n" + body

    assert survivors(folder, folder / folders.EXACT, damage, 50) > 0.3


@pytest.mark.parametrize("suffix", ["index", "data-00000-of-00001"])
def test_damaged_bytes_of_a_checkpoint_never_give_other_values(folder, suffix):
    prefix = str(folder / folders.VARIABLES)
    path, model = folder / f"{folders.VARIABLES}.{suffix}", Model()
    data, noticed = path.read_bytes(), 0
    for seed in range(150 * SCALE):
        path.write_bytes(with_other_bytes(data, random.Random(seed)))
        status = attempt(lambda: tf.train.Checkpoint(model).read(prefix).expect_partial(), seed)
        noticed += status is None
        assert (model.w.numpy() == np.eye(3)).all() and list(model.parts["steps"][1].numpy()) == [b"a", b"bc"]
    assert noticed > 100 * SCALE


def test_a_changed_object_graph_of_a_checkpoint(folder):
    prefix = str(folder / folders.VARIABLES)
    reader = bundle.BundleReader(prefix)
    arrays, loaded = {key: reader.read(key) for key in reader.keys()}, 0  # noqa: SIM118
    for seed in range(30 * SCALE):
        graph = protos.TrackableObjectGraph.FromString(arrays[trackable.GRAPH_KEY].item())
        change_a_field(graph, random.Random(seed))
        changed = arrays | {trackable.GRAPH_KEY: np.array(graph.SerializeToString(), object)}
        bundle.write_bundle(prefix, changed.items())
        loaded += attempt(lambda: tf.saved_model.load(folder), seed) is not None
        # A key may now lead to a value of another type or shape, which is reported as for any checkpoint.
        try:
            tf.train.Checkpoint(Model()).read(prefix).expect_partial()
        except (*CLEAR, ValueError, tf.errors.InvalidArgumentError) as error:
            assert prefix in str(error) or "checkpoint" in str(error), seed
    assert 0 < loaded < 30 * SCALE
