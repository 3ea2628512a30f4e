"""Programs that use the older names of `tf.data`, each with what it gives."""

from support.records import plain


def transformed(tf):
    numbers = tf.data.Dataset.range(4)
    steps = [
        tf.data.experimental.map_and_batch(lambda n: n // 2, 3),
        tf.data.experimental.unbatch(),
        tf.data.experimental.unique(),
        tf.data.experimental.parallel_interleave(lambda n: numbers.skip(n), 2, 2),
        tf.data.experimental.shuffle_and_repeat(1, 2),
        tf.data.experimental.scan(tf.constant(0, tf.int64), lambda total, n: (total + n, total)),
        tf.data.experimental.take_while(lambda n: n < 14),
        tf.data.experimental.rejection_resample(lambda n: tf.cast(n % 2, tf.int32), [0.5] * 2, [0.5] * 2),
    ]
    dataset, options = numbers, tf.data.Options()
    options.experimental_external_state_policy = tf.data.experimental.ExternalStatePolicy.IGNORE
    for step in steps:
        dataset = dataset.apply(step)
    return [int(n) for _, n in dataset.with_options(options)]


def entries(tf, rows, columns, values, label):
    example = tf.train.Example()
    for key, numbers in {"row": rows, "column": columns, "value": values, "label": [label]}.items():
        example.features.feature[key].int64_list.value.extend(numbers)
    return example.SerializeToString()


def through_files(tf, folder):
    """Return batches of sparse matrices and labels, and the first matrix's rows as a sparse vector."""
    records = [
        entries(tf, [2, 0], [1, 3], [5, 6], 0),
        entries(tf, [], [], [], 1),
        entries(tf, [1], [1], [7], 2),
    ]
    tf.data.experimental.save(tf.data.Dataset.from_tensor_slices(records), f"{folder}/saved")
    dataset = tf.data.experimental.load(f"{folder}/saved").snapshot(f"{folder}/snapshot")
    tf.data.experimental.TFRecordWriter(f"{folder}/a.records", "GZIP").write(dataset)
    features = {
        "x": tf.io.SparseFeature(["row", "column"], "value", tf.int64, [3, 4]),
        "label": tf.io.FixedLenFeature([], tf.int64),
    }
    batches = tf.data.experimental.make_batched_features_dataset(
        f"{folder}/*.records",
        2,
        features,
        label_key="label",
        reader_args=["GZIP"],
        num_epochs=1,
        shuffle=False,
    )
    vector = {"x": tf.io.SparseFeature("row", "value", tf.int64, 3)}
    vectors = dataset.map(lambda record: tf.sparse.to_dense(tf.io.parse_single_example(record, vector)["x"]))
    return list(batches), [x.numpy().tolist() for x in vectors]


def outcomes(tf, folder):
    """Return all of the above, for comparing two libraries."""
    batches, vectors = through_files(tf, folder)
    texts = [tf.strings.unicode_transcode(x, "latin1", "UTF-16-BE") for x in (b"\xe9", [[b"a", b""]])]
    return transformed(tf), plain(batches), vectors, plain(texts)
