"""Random `Example` messages, and descriptions of their features, for either library."""

import numpy as np

TEXTS = [b"", b"a", b"\0tail\0", "café".encode(), bytes(range(200))]
INTEGERS = [0, 1, -1, 127, 128, 2**40, 2**63 - 1, -(2**63)]


def feature(tf, kind, values):
    lists = {"bytes": tf.train.BytesList, "float": tf.train.FloatList, "int64": tf.train.Int64List}
    return tf.train.Feature(**{f"{kind}_list": lists[kind](value=values)})


def random_feature(tf, rng, kind, count):
    if kind == "float":
        return feature(tf, kind, rng.normal(size=count))
    pool = TEXTS if kind == "bytes" else INTEGERS
    return feature(tf, kind, [pool[i] for i in rng.integers(0, len(pool), count)])


def random_features(tf, rng):
    counts = {"pair": ("float", 2), "name": ("bytes", 1), "points": ("float", 2 * rng.integers(3))}
    counts |= {"words": ("bytes", rng.integers(4)), "ids": ("int64", rng.integers(4))}
    if rng.random() < 0.5:
        counts["grid"] = "int64", 4
    found = {key: random_feature(tf, rng, kind, count) for key, (kind, count) in counts.items()}
    lengths = rng.integers(0, 3, rng.integers(4))
    lengths[-1:] += 1
    ends = lengths.cumsum()
    partitions = {"lengths": lengths, "limits": ends, "starts": ends - lengths, "splits": [0, *ends]}
    partitions |= {"rows": np.arange(len(lengths)).repeat(lengths), "all": [len(lengths)]}
    found |= {key: feature(tf, "int64", values) for key, values in partitions.items()}
    found["values"] = random_feature(tf, rng, "float", lengths.sum())
    found["doubled"] = random_feature(tf, rng, "int64", 2 * lengths.sum())
    return found


def examples(tf, count, seed=0):
    rng = np.random.default_rng(seed)
    made = (tf.train.Example(features={"feature": random_features(tf, rng)}) for _ in range(count))
    return [example.SerializeToString(deterministic=True) for example in made]


def sequence_examples(tf, count, seed=0):
    rng, found = np.random.default_rng(seed), []
    for _ in range(count):
        steps = [random_features(tf, rng) for _ in range(rng.integers(4))]
        keys = random_features(tf, rng).keys() - {"grid"} if steps else ["pair"]
        lists = {key: tf.train.FeatureList(feature=[step[key] for step in steps]) for key in keys}
        example = tf.train.SequenceExample(
            context=tf.train.Features(feature=random_features(tf, rng)),
            feature_lists=tf.train.FeatureLists(feature_list=lists),
        )
        found.append(example.SerializeToString(deterministic=True))
    return found


def fixed(tf):
    return {
        "pair": tf.io.FixedLenFeature([2], tf.float32),
        "name": tf.io.FixedLenFeature([], tf.string),
        "grid": tf.io.FixedLenFeature([2, 2], tf.int64, [1, 2, 3, 4]),
        "never": tf.io.FixedLenFeature([1], tf.string, "none"),
    }


def varying(tf):
    return {
        "words": tf.io.VarLenFeature(tf.string),
        "ids": tf.io.RaggedFeature(tf.int64),
        "nowhere": tf.io.VarLenFeature(tf.float32),
    }


def partitioned(tf):
    kind = tf.io.RaggedFeature
    partitions = {
        "by lengths": [kind.RowLengths("lengths")],
        "by limits": [kind.RowLimits("limits")],
        "by starts": [kind.RowStarts("starts")],
        "by splits": [kind.RowSplits("splits")],
        "by rows": [kind.ValueRowIds("rows")],
        "twice": [kind.RowLengths("all"), kind.RowLengths("lengths")],
    }
    found = {key: kind(tf.float32, "values", own, tf.int64) for key, own in partitions.items()}
    return found | {
        "in twos": kind(tf.int64, "doubled", [kind.RowLengths("lengths"), kind.UniformRowLength(2)], tf.int64)
    }


def features(tf):
    return fixed(tf) | varying(tf) | {"points": tf.io.FixedLenSequenceFeature([2], tf.float32, True, -1.0)}


def lists(tf):
    dense = tf.io.FixedLenSequenceFeature
    return varying(tf) | {"pair": dense([2], tf.float32), "name": dense([], tf.string, allow_missing=True)}


def plain(value):
    """Return results as Python values, with their dtypes and shapes."""
    if isinstance(value, dict):
        return {key: plain(part) for key, part in value.items()}
    if isinstance(value, (tuple, list)):
        return list(map(plain, value))
    if hasattr(value, "dense_shape"):
        return "sparse", plain([value.indices, value.values, value.dense_shape])
    if hasattr(value, "row_splits"):
        return "ragged", plain([value.values, value.row_splits])
    array = np.asarray(value.numpy(), object if value.dtype.name == "string" else None)
    return value.dtype.name, array.shape, array.tolist() if array.dtype == object else array.tobytes()


def mutated(rng, data):
    data = bytearray(data)
    for _ in range(rng.integers(1, 4)):
        at = rng.integers(len(data) + 1)
        new = rng.choice([0, 1, 8, 10, 13, 18, 26, 127, 128, 255, rng.integers(256)], rng.integers(3))
        data[at : at + rng.choice([len(new)] * 6 + [1, len(data)])] = new.tolist()
    return bytes(data)
