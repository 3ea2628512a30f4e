"""Pipelines that are written for any module with TensorFlow's names, and what each must give."""

import gzip
import zlib

import numpy as np

X = np.arange(14, dtype=np.float32).reshape(7, 2)


def write_files(folder):
    (folder / "a.txt").write_bytes(b"one\r\n\ntwo\nthr\ree")
    (folder / "b.txt").write_bytes(b"four\nfive\n")
    (folder / "c.gz").write_bytes(gzip.compress(b"six\nseven\n"))
    (folder / "d.z").write_bytes(zlib.compress(b"eight\n"))
    (folder / "e.bin").write_bytes(b"#aabbcc!!!")


def plain(element):
    """Return an element as Python values, with a list for a dataset in it."""
    if isinstance(element, dict):
        return {key: plain(value) for key, value in element.items()}
    if isinstance(element, tuple):
        return tuple(map(plain, element))
    if hasattr(element, "element_spec"):
        return list(map(plain, element))
    return None if element is None else np.asarray(element).tolist()


def collect(tf, dataset, found):
    """Append each element to a list, from inside a graph."""

    def keep(*arrays):
        found.append(plain(tf.nest.pack_sequence_as(dataset.element_spec, arrays)))

    for element in dataset:
        tf.numpy_function(keep, tf.nest.flatten(element), [])


def pipelines(tf, folder):
    """Return for each name a function that makes a dataset, and its elements."""
    data, int64 = tf.data.Dataset, tf.int64
    slices, count, lines = data.from_tensor_slices, data.range, tf.data.TextLineDataset

    def generated(n):
        return data.from_generator(
            lambda k: iter(range(k)), args=[n], output_signature=tf.TensorSpec([], int64)
        )

    def ragged():
        return count(1, 5).map(lambda n: tf.fill([n], n))

    def pairs():
        yield from [([1.5], {"s": "a"}), ([2, 3], {"s": b"b"})]

    def checked(x):
        tf.debugging.assert_positive(x % 3)
        return x

    def path(name):
        return str(folder / name)

    def counting(dataset):
        calls = tf.Variable(0)
        return dataset.map(lambda _: calls.assign_add(1))

    def thrice(x):
        return data.from_tensors(x).repeat(3)

    pair_spec = tf.TensorSpec([None]), {"s": tf.TensorSpec([], tf.string)}
    return {
        "slices": (lambda: slices(({"a": [1, 2]}, [[3], [4]])), [({"a": 1}, [3]), ({"a": 2}, [4])]),
        "strings": (lambda: slices(["a", "bc", ""]).batch(2), [[b"a", b"bc"], [b""]]),
        "from_tensors": (lambda: data.from_tensors(([1, 2], 3)).repeat(2), [([1, 2], 3)] * 2),
        "range": (lambda: count(9, 0, -2, output_type=tf.float32), [9, 7, 5, 3, 1]),
        "counter": (lambda: data.counter(4, -2, tf.int32).take(3), [4, 2, 0]),
        "batch": (lambda: slices(X[:3]).batch(2).prefetch(1), [[[0, 1], [2, 3]], [[4, 5]]]),
        "batch twice": (lambda: count(5).batch(2, True).batch(2), [[[0, 1], [2, 3]]]),
        "repeat": (lambda: count(3).repeat(2).batch(4), [[0, 1, 2, 0], [1, 2]]),
        "endless": (lambda: count(3).repeat().skip(1).batch(2).take(2), [[1, 2], [0, 1]]),
        "empty": (lambda: count(3).take(-1).skip(5).repeat().batch(2), []),
        "enumerate": (lambda: slices([7, 8]).enumerate(5), [(5, 7), (6, 8)]),
        "zip": (lambda: data.zip(count(9), slices([4, 5])).batch(3), [([0, 1], [4, 5])]),
        "shard": (lambda: count(9).shard(3, 1).batch(2), [[1, 4], [7]]),
        "concatenate": (lambda: count(3).concatenate(count(7, 9)).batch(2), [[0, 1], [2, 7], [8]]),
        "concatenate shapes": (lambda: slices([[1]]).concatenate(slices([[2, 3]])), [[1], [2, 3]]),
        "map": (
            lambda: slices(([1, -2, 3], [4, 5, 6])).map(lambda a, b: [a if a > 0 else b, 1]).batch(2),
            [([1, 5], [1, 1]), ([3], [1])],
        ),
        "map batches": (lambda: slices(X).batch(4).map(lambda x: tf.reduce_sum(x, 0)), [[12, 16], [30, 33]]),
        "map to one shape": (lambda: ragged().map(tf.reduce_sum).batch(3), [[1, 4, 9], [16]]),
        "map short batches": (lambda: count(5).batch(2).map(tf.reduce_sum).batch(3), [[1, 5, 4]]),
        "map to none": (lambda: count(2).map(lambda x: (x, None)), [(0, None), (1, None)]),
        "map in python": (
            lambda: count(5).map(lambda x: tf.numpy_function(np.square, [x], int64), 3).batch(3),
            [[0, 1, 4], [9, 16]],
        ),
        "effects of skipped": (lambda: counting(count(5)).skip(2).shard(2, 0), [3, 5]),
        "shuffle of one": (lambda: count(4).shuffle(1).repeat(2).batch(3), [[0, 1, 2], [3, 0, 1], [2, 3]]),
        "cache": (lambda: count(3).map(lambda x: x * 2).cache().repeat(2), [0, 2, 4] * 2),
        "cache a stream": (lambda: generated(3).cache().repeat(2).batch(4), [[0, 1, 2, 0], [1, 2]]),
        "cache shapes": (lambda: ragged().take(2).cache().repeat(2), [[1], [2, 2]] * 2),
        "filter": (lambda: count(9).filter(lambda x: x % 3 == 1), [1, 4, 7]),
        "filter batches": (
            lambda: count(14).filter(lambda x: x % 7 > 3).map(lambda x: -x).batch(4),
            [[-4, -5, -6, -11], [-12, -13]],
        ),
        "generator": (
            lambda: generated(7).skip(1).shard(2, 1).repeat(2).take(5).batch(2, True),
            [[2, 4], [6, 2]],
        ),
        "generator of structures": (
            lambda: data.from_generator(pairs, output_signature=pair_spec).prefetch(2),
            [([1.5], {"s": b"a"}), ([2, 3], {"s": b"b"})],
        ),
        "generator by types": (
            lambda: data.from_generator(lambda: [(1, [2])], (tf.int32, tf.float32), ([], [None])),
            [(1, [2])],
        ),
        "zip streams": (
            lambda: data.zip({"a": generated(2), "b": count(5, 9)}),
            [{"a": 0, "b": 5}, {"a": 1, "b": 6}],
        ),
        "concatenate streams": (lambda: generated(2).concatenate(count(1)), [0, 1, 0]),
        "flat_map": (lambda: count(4).flat_map(count), [0, 0, 1, 0, 1, 2]),
        "interleave": (lambda: count(3).interleave(thrice, 2, 2), [0, 0, 1, 1, 0, 1, 2, 2, 2]),
        "interleave unevenly": (
            lambda: slices(np.array([3, 0, 1, 4, 2])).interleave(lambda n: count(10 * n, 11 * n), 3),
            [30, 10, 31, 40, 32, 41, 20, 42, 21, 43],
        ),
        "interleave in parallel": (
            lambda: slices(np.array([3, 1, 2])).interleave(generated, 2, 2, num_parallel_calls=2),
            [0, 1, 0, 2, 0, 1],
        ),
        "datasets as elements": (
            lambda: slices([count(2), count(5, 7)]).interleave(lambda d: d, 2),
            [0, 5, 1, 6],
        ),
        "padded_batch": (
            lambda: ragged().padded_batch(3),
            [[[1, 0, 0], [2, 2, 0], [3, 3, 3]], [[4, 4, 4, 4]]],
        ),
        "padded_batch to a size": (
            lambda: (
                ragged()
                .take(3)
                .map(lambda x: (x, ["a"]))
                .padded_batch(2, (3, [2]), (np.int64(-1), "-"), True)
            ),
            [([[1, -1, -1], [2, 2, -1]], [[b"a", b"-"]] * 2)],
        ),
        "unbatch": (lambda: ragged().take(3).unbatch(), [1, 2, 2, 3, 3, 3]),
        "unbatch and batch": (lambda: count(7).batch(3, True).unbatch().batch(4), [[0, 1, 2, 3], [4, 5]]),
        "rebatch": (lambda: count(7).batch(5).rebatch(2), [[0, 1], [2, 3], [4, 5], [6]]),
        "window": (lambda: count(7).window(3, 2, 2), [[0, 2, 4], [2, 4, 6], [4, 6], [6]]),
        "window with gaps": (lambda: count(9).window(2, 4, drop_remainder=True), [[0, 1], [4, 5]]),
        "window of pairs": (lambda: count(3).enumerate(5).window(2), [([5, 6], [0, 1]), ([7], [2])]),
        "window batches": (
            lambda: count(4).window(3, 1, drop_remainder=True).flat_map(lambda w: w.batch(3)),
            [[0, 1, 2], [1, 2, 3]],
        ),
        "window sums": (lambda: count(5).window(2).map(lambda w: w.reduce(np.int64(0), tf.add)), [1, 5, 4]),
        "scan": (lambda: count(4).scan(np.int64(0), lambda s, x: (s + x, s + x)), [0, 1, 3, 6]),
        "scan that grows": (
            lambda: slices([1, 2]).scan([0], lambda s, x: (tf.concat([s, [x]], 0), s)),
            [[0], [0, 1]],
        ),
        "take_while": (lambda: slices([1, 2, 9, 3]).take_while(lambda x: x < 5), [1, 2]),
        "unique": (lambda: slices(["b", "a", "b", "c"]).unique(), [b"b", b"a", b"c"]),
        "ignore_errors": (
            lambda: count(6).map(checked).prefetch(1).batch(1).ignore_errors(),
            [[1], [2], [4], [5]],
        ),
        "group_by_window": (
            lambda: count(7).group_by_window(lambda x: x % 2, lambda _, w: w.batch(3), 3),
            [[0, 2, 4], [1, 3, 5], [6]],
        ),
        "buckets": (
            lambda: ragged().bucket_by_sequence_length(tf.size, [3], [2, 1]),
            [[[1, 0], [2, 2]], [[3, 3, 3]], [[4, 4, 4, 4]]],
        ),
        "buckets to boundaries": (
            lambda: (
                ragged()
                .take(2)
                .bucket_by_sequence_length(tf.size, [2, 4], [2] * 3, pad_to_bucket_boundary=True)
            ),
            [[[1]], [[2, 2, 0]]],
        ),
        "choose": (lambda: data.choose_from_datasets([count(1), count(5, 8)], count(2).repeat()), [0, 5]),
        "choose to the end": (
            lambda: data.choose_from_datasets([count(1), count(5, 8)], count(2).repeat(), False),
            [0, 5, 6, 7],
        ),
        "sample": (lambda: data.sample_from_datasets([count(3), count(5, 8)], [0.0, 1.0]), [5, 6, 7]),
        "known length": (lambda: generated(2).apply(tf.data.experimental.assert_cardinality(2)), [0, 1]),
        "options": (lambda: count(2).with_options(tf.data.Options()), [0, 1]),
        "lines": (
            lambda: lines([path("a.txt"), path("b.txt")]),
            [b"one", b"", b"two", b"three", b"four", b"five"],
        ),
        "lines in turn": (
            lambda: lines(data.list_files(path("*.txt"), shuffle=False), num_parallel_reads=2),
            [b"one", b"four", b"", b"five", b"two", b"three"],
        ),
        "packed lines": (
            lambda: lines(path("c.gz"), "GZIP").concatenate(lines(path("d.z"), "ZLIB")),
            [b"six", b"seven", b"eight"],
        ),
        "lines by file": (
            lambda: data.list_files(path("?.txt"), shuffle=False).flat_map(lambda name: lines(name).take(1)),
            [b"one", b"four"],
        ),
        "records": (lambda: tf.data.FixedLengthRecordDataset(path("e.bin"), 2, 1, 3), [b"aa", b"bb", b"cc"]),
    }
