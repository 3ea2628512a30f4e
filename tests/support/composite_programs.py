"""Programs with ragged tensors, extension types and optionals. Each takes the library to run on."""

from typing import Mapping, Optional, Tuple, Union  # noqa: UP035

ROWS = [[3.0, 1.0, 4.0], [], [5.0, 9.0], [6.0]]


def plain(value):
    """Return a structure of either library's tensors as Python's own values."""
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if hasattr(value, "to_list"):
        return value.to_list()
    if hasattr(value, "numpy"):
        value = value.numpy()
    return value.tolist() if hasattr(value, "tolist") else value


def ragged_datasets(tf):
    x, numbers = tf.ragged.constant(ROWS), tf.data.Dataset.range(4)
    slices = tf.data.Dataset.from_tensor_slices(x)
    squares = numbers.map(lambda n: {"n": n, "square": tf.fill([n, n], n), "tall": tf.fill([n, 2], n)})
    spec = tf.RaggedTensorSpec([None, None], tf.float32)
    datasets = [
        slices,
        slices.batch(3),
        slices.batch(2).batch(2).unbatch().unbatch(),
        squares.ragged_batch(3),
        numbers.map(tf.range).apply(tf.data.experimental.dense_to_ragged_batch(3, drop_remainder=True)),
        tf.data.Dataset.from_generator(lambda: [x, x[1:]], output_signature=spec).map(lambda rows: rows * 2),
    ]
    return [(list(each), repr(each.element_spec)) for each in datasets]


def ragged_maps_and_loops(tf):
    @tf.function
    def run(x):
        row = tf.RaggedTensorSpec([None], tf.int32, 0)
        total = 0.0
        for each in x:
            total = 2 * total + tf.reduce_sum(each)
        return (
            tf.map_fn(tf.sort, x),
            tf.map_fn(tf.reduce_sum, x, fn_output_signature=tf.float32),
            tf.map_fn(tf.range, tf.constant([2, 0, 1]), fn_output_signature=row),
            tf.map_fn(lambda rows: rows[:, :1], tf.stack([x, x * 2])),
            tf.cond(total > 0, lambda: x[:, 1:], lambda: x),
            total,
            tf.py_function(lambda rows, n: rows * n, [x, 2.0], tf.RaggedTensorSpec([None, None])),
            tf.image.resize(tf.ragged.stack([tf.ones([2, 3, 1]), tf.zeros([4, 2, 1])]), [1, 2]),
            tf.is_tensor(x),
        )

    x = tf.ragged.constant(ROWS)
    return run(x), run.python_function(x)


def ragged_gradients(tf):
    def gradient(x, scale):
        with tf.GradientTape() as tape:
            tape.watch([x.flat_values, scale])
            joined = tf.concat([x * scale, x[:, ::-1] ** 2], 1)
            loss = tf.reduce_sum(tf.reduce_max(joined[::2], 1)) + tf.reduce_sum(joined.to_tensor()[:, 1])
        return [tf.convert_to_tensor(g) for g in tape.gradient(loss, [x.flat_values, scale])]

    arguments = tf.ragged.constant(ROWS), tf.constant([[5.0], [2.0], [3.0], [4.0]])
    return gradient(*arguments), tf.function(gradient)(*arguments)


def masked_class(tf, name=None):
    class Masked(tf.experimental.BatchableExtensionType):
        if name:
            __name__ = name
        values: tf.Tensor
        mask: tf.Tensor
        unit: str = "mm"

        def __validate__(self):
            self.values.shape.assert_is_compatible_with(self.mask.shape)

        class Spec:
            def __init__(self, shape, dtype=tf.float32):
                self.values, self.mask = tf.TensorSpec(shape, dtype), tf.TensorSpec(shape, tf.bool)
                self.unit = "mm"

            shape = property(lambda self: self.values.shape)

    return Masked


def failure(action):
    try:
        action()
    except Exception as error:
        return type(error).__name__


def extension_fields(tf):
    class Base(tf.experimental.ExtensionType):
        rows: Union[tf.RaggedTensor, tf.Tensor]  # noqa: UP007
        sizes: Tuple[int, ...] = ()  # noqa: UP006
        named: Mapping[str, tf.Tensor] = {}
        shape: Optional[tf.TensorShape] = None  # noqa: UP045

    class Priced(Base):
        price: tf.Tensor

        def __init__(self, rows, price, discount=0):
            self.rows, self.sizes, self.named, self.shape = rows, [1, 2], {"b": 1, "a": [2.0]}, [None, 2]
            self.price = price * (1 - discount)

    x = Priced(tf.ragged.constant(ROWS), 8.0, discount=0.25)
    same = tf.function(lambda value: value)(x)
    fields = tf.experimental.extension_type.as_dict(Base([1], shape=[1]))
    return (
        [same.rows, same.sizes, dict(same.named), same.shape.as_list(), same.price, list(fields)],
        tf.nest.flatten(x, expand_composites=True),
        [x == same, x != same, Base([1]) == Base([1, 1]), Base([1]) == Base([2]), x == 3],
        [
            isinstance(tf.type_spec_from_value(x), kind)
            for kind in (Priced.Spec, tf.experimental.ExtensionTypeSpec)
        ],
        [failure(lambda: setattr(x, "price", 1)), failure(lambda: Base([1], ["a"])), failure(Base)],
        repr(Base(1, shape=[])).rpartition("<locals>.")[2],
    )


def extension_batches(tf):
    masked = masked_class(tf)
    x = masked([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]], [[True, False], [True, True], [False, False]])
    total = tf.function(lambda m: tf.reduce_sum(tf.boolean_mask(m.values, m.mask)), [masked.Spec([None, 2])])
    batches = tf.data.Dataset.from_tensor_slices(x).batch(2)
    doubled = tf.map_fn(lambda row: masked(row.values * 2, ~row.mask), x)
    return (
        [total(batch) for batch in batches],
        [(row.values, row.unit) for row in batches.unbatch()],
        (doubled.values, doubled.mask, batches.element_spec.shape.as_list()),
        failure(lambda: masked([1.0], [True, False])),
    )


def extension_dispatch(tf):
    masked = masked_class(tf)

    @tf.experimental.dispatch_for_api(tf.add)
    def add(x: masked, y: Union[masked, tf.types.experimental.TensorLike]):  # noqa: UP007
        return masked(x.values + getattr(y, "values", y), x.mask)

    x = masked([1.0], [True])
    found = [tf.add(x, y).values for y in (x, 2.0, [3.0], tf.constant(4.0))]
    tf.experimental.unregister_dispatch_for(add)
    return found


def optionals(tf):
    spec = tf.TensorSpec([2], tf.int32)

    @tf.function(input_signature=[tf.OptionalSpec(spec)])
    def total(optional):
        return tf.reduce_sum(optional.get_value()) if optional.has_value() else -1

    @tf.function
    def if_positive(x):
        return tf.experimental.Optional.from_value(x) if x[0] > 0 else tf.experimental.Optional.empty(spec)

    pair = tf.experimental.Optional.from_value((1, {"rows": tf.ragged.constant(ROWS)}))
    return (
        [total(if_positive(tf.constant([n, 5]))) for n in (1, 0)],
        (pair.get_value(), repr(pair.element_spec)),
        failure(tf.experimental.Optional.empty(spec).get_value),
        isinstance(iter(tf.data.Dataset.range(1)).get_next_as_optional(), tf.experimental.Optional),
    )


PROGRAMS = [
    ragged_datasets,
    ragged_maps_and_loops,
    ragged_gradients,
    extension_fields,
    extension_batches,
    extension_dispatch,
    optionals,
]
