"""What TensorFlow's guide to `tf.function` teaches."""

import sys

import numpy as np
import pytest

import tailrace as tf


def twice(a):
    return a + a


def test_gradients_and_nested_functions():
    inner = tf.function(lambda a, b: a * b)

    @tf.function
    def outer(x, w):
        return inner(x, w) + 1

    w = tf.Variable(3.0)
    with tf.GradientTape() as tape:
        y = outer(tf.constant(5.0), w)
    assert (float(y), float(tape.gradient(y, w))) == (16, 5)


def test_a_convolution_with_captured_weights():
    kernel = tf.Variable(tf.ones([3, 3, 2, 4]))
    layer = tf.function(lambda image: tf.nn.conv2d(image, kernel, 1, "VALID"))
    np.testing.assert_array_equal(layer(tf.ones([1, 5, 5, 2])), np.full([1, 3, 3, 4], 18))


def test_each_dtype_has_its_own_trace():
    seen = []

    @tf.function
    def double(a):
        seen.append(str(a))
        return a + a

    assert [double(tf.constant(x)).numpy() for x in (2, 0.25, "ab", "c")] == [4, 0.5, b"abab", b"cc"]
    assert seen == [f'Tensor("a:0", shape=(), dtype={name})' for name in ("int32", "float32", "string")]


def test_an_input_signature_fixes_the_trace():
    @tf.function(input_signature=(tf.TensorSpec(shape=[None], dtype=tf.int32),))
    def halve_evens(x):
        return tf.where(x % 2 == 0, x // 2, x)

    assert halve_evens(tf.constant([4, 7])).numpy().tolist() == [2, 7]
    assert halve_evens(tf.constant([2, 4, 6])).numpy().tolist() == [1, 2, 3]
    assert halve_evens.experimental_get_tracing_count() == 1
    for wrong in (tf.constant([[1, 2]]), tf.constant([1.0])):
        with pytest.raises(TypeError):
            halve_evens(wrong)


def test_reduce_retracing_makes_dimensions_unknown():
    shapes = []

    @tf.function(reduce_retracing=True)
    def same(x):
        shapes.append(x.shape.as_list())
        return x

    assert [len(same(tf.zeros([n]))) for n in (3, 5, 7, 9)] == [3, 5, 7, 9]
    assert shapes == [[3], [None]]


def test_a_step_count_as_a_tensor_shares_one_trace():
    @tf.function
    def train(steps):
        total = tf.constant(0)
        for i in tf.range(steps):
            total += i
        return total

    assert [int(train(steps=n)) for n in (4, 5)] == [6, 10]
    assert [int(train(steps=tf.constant(n))) for n in (4, 5)] == [6, 10]
    assert train.experimental_get_tracing_count() == 3


def test_separate_functions_do_not_share_traces():
    traces = []
    for _ in range(2):
        tf.function(lambda: traces.append(None))()
    assert len(traces) == 2


def test_a_class_can_choose_its_trace_type():
    class ByClass(tf.types.experimental.TraceType):
        def __init__(self, example):
            self.example = example

        def is_subtype_of(self, other):
            return self == other

        def most_specific_common_supertype(self, others):
            return self if all(self == other for other in others) else None

        def placeholder_value(self, placeholder_context=None):
            return self.example

        def __eq__(self, other):
            return type(other) is ByClass and type(self.example) is type(other.example)

        def __hash__(self):
            return hash(type(self.example))

    class Red:
        rgb = tf.constant([1, 0, 0])

    class Blue:
        rgb = tf.constant([0, 0, 1])

    mix = tf.function(lambda a, b: a.rgb + b.rgb)
    paints = [(Red(), Blue()) for _ in range(2)]
    assert [mix(*pair).numpy().tolist() for pair in paints] == [[1, 0, 1]] * 2
    assert mix.experimental_get_tracing_count() == 2
    Red.__tf_tracing_type__ = Blue.__tf_tracing_type__ = lambda self, context: ByClass(self)
    mix = tf.function(lambda a, b: a.rgb + b.rgb)
    assert [mix(Red(), Blue()).numpy().tolist() for _ in range(2)] == [[1, 0, 1]] * 2
    assert mix.experimental_get_tracing_count() == 1


def test_concrete_functions():
    double = tf.function(twice)
    on_text = double.get_concrete_function(tf.constant("a"))
    assert isinstance(on_text, tf.types.experimental.ConcreteFunction)
    assert on_text(a=tf.constant("no")).numpy() == b"nono"
    assert double.get_concrete_function(tf.TensorSpec([], tf.string))(tf.constant("x")).numpy() == b"xx"
    assert str(on_text).splitlines() == [
        "ConcreteFunction Input Parameters:",
        "  a (POSITIONAL_OR_KEYWORD): TensorSpec(shape=(), dtype=tf.string, name=None)",
        "Output Type:",
        "  TensorSpec(shape=(), dtype=tf.string, name=None)",
        "Captures:",
        "  None",
    ]
    assert isinstance(on_text.function_type, tf.types.experimental.FunctionType)
    with pytest.raises(tf.errors.InvalidArgumentError):
        on_text(tf.constant(1))


def test_a_concrete_function_keeps_its_python_arguments():
    cube = tf.function(lambda a, b: a**b).get_concrete_function(a=tf.TensorSpec(None, tf.float32), b=3)
    assert "b (POSITIONAL_OR_KEYWORD): Literal[3]" in str(cube)
    assert float(cube(tf.constant(2.0))) == 8
    with pytest.raises(TypeError):
        cube(tf.constant(2.0), b=2)


def test_the_nodes_of_a_graph():
    graph = tf.function(twice).get_concrete_function(tf.constant(1)).graph
    assert isinstance(graph, tf.Graph)
    nodes = [f"{list(node.input)} -> {node.name}" for node in graph.as_graph_def().node]
    assert nodes == ["[] -> a", "['a', 'a'] -> add", "['add'] -> Identity"]


def test_a_loop_on_a_tensor_condition():
    def shrink(x):
        while tf.reduce_sum(x) > 1:
            x = tf.tanh(x)
        return x

    x = tf.constant([0.9, 0.7, 0.4])
    np.testing.assert_allclose(tf.function(shrink)(x), shrink(x), rtol=1e-5)


def test_every_branch_is_traced_and_one_runs(capfd):
    @tf.function
    def classify(n):
        for i in tf.range(1, n + 1):
            if i % 4 == 0:
                print("trace four")
                tf.print("four", output_stream=sys.stdout)
            elif i % 2 == 0:
                print("trace two")
                tf.print("two", output_stream=sys.stdout)
            else:
                print("trace odd")
                tf.print(i, output_stream=sys.stdout)

    concrete = classify.get_concrete_function(tf.constant(4))
    assert capfd.readouterr().out == "trace four\ntrace two\ntrace odd\n"
    concrete(tf.constant(5))
    assert capfd.readouterr().out.split() == ["1", "two", "3", "four", "5"]


def test_a_loop_over_python_data_unrolls_and_one_over_a_dataset_does_not():
    @tf.function
    def error(pairs):
        total = tf.constant(0)
        for x, y in pairs:
            total += tf.abs(y - x)
        return total

    def size(pairs):
        return len(error.get_concrete_function(pairs).graph.as_graph_def().node)

    def dataset(count):
        return tf.data.Dataset.from_tensor_slices(([1] * count, [3] * count))

    assert size([(1, 3)] * 3) < size([(1, 3)] * 10)
    assert size(dataset(3)) == size(dataset(10))
    assert int(error(dataset(10))) == 20


def test_a_tensor_array_collects_the_states_of_a_loop():
    @tf.function
    def running_sums(inputs, state):
        steps = tf.transpose(inputs, [1, 0, 2])
        states = tf.TensorArray(tf.float32, size=steps.shape[0])
        for i in tf.range(steps.shape[0]):
            state = steps[i] + state
            states = states.write(i, state)
        return tf.transpose(states.stack(), [1, 0, 2])

    inputs = tf.random.uniform([2, 3, 4])
    np.testing.assert_allclose(running_sums(inputs, tf.zeros([2, 4])), np.cumsum(inputs, 1), rtol=1e-6)


def test_python_effects_happen_once_unless_they_are_in_a_py_function():
    traced, ran = [], []

    @tf.py_function(Tout=tf.float32)
    def python_sum(x, y):
        ran.append(float(x))
        return x + y

    @tf.function
    def wrapper(x, y):
        traced.append(x)
        return python_sum(x, y)

    assert [float(wrapper(tf.constant(x), tf.constant(1.0))) for x in (1.0, 2.0)] == [2, 3]
    assert (len(traced), ran) == (1, [1, 2])


def test_an_update_on_first_use_happens_once_with_or_without_init_scope():
    class Model(tf.Module):
        def __init__(self, lifted):
            self.v, self.started, self.lifted = tf.Variable(0), False, lifted

        @tf.function
        def __call__(self):
            if not self.started:
                self.started = True
                if self.lifted:
                    with tf.init_scope():
                        self.v.assign_add(1)
                else:
                    self.v.assign_add(1)
            return self.v

    inside, lifted = Model(False), Model(True)
    assert [int(inside()) for _ in range(3)] == [1, 1, 1]
    assert [int(lifted()) for _ in range(3)] == [1, 1, 1]


def test_a_dataset_iterator_advances_and_a_python_one_does_not():
    take = tf.function(lambda iterator: next(iterator))
    python, dataset = iter([4, 5, 6]), iter(tf.data.Dataset.from_tensor_slices([4, 5, 6]))
    assert [int(take(python)) for _ in range(3)] == [4, 4, 4]
    assert [int(take(dataset)) for _ in range(3)] == [4, 5, 6]


def test_a_leaked_tensor_cannot_be_used():
    leaked = []

    @tf.function
    def leak(a):
        leaked.append(a + 1)
        return a + 2

    assert int(leak(tf.constant(1))) == 3
    with pytest.raises(AttributeError):
        leaked[0].numpy()
    with pytest.raises(TypeError, match="out of scope"):
        tf.function(lambda b: b + leaked[0])(tf.constant(2))


def test_recursion_needs_a_python_bound():
    @tf.function
    def countdown(n):
        if n > 0:
            return countdown(n - 1) + 1
        else:
            return 0

    assert int(countdown(4)) == 4
    with pytest.raises(Exception, match=r"(?i)recursion"):
        countdown(tf.constant(4))


def test_a_captured_number_and_a_captured_variable_are_followed():
    number, variable = 1, tf.Variable(1)
    read = tf.function(lambda: (number + 1, variable + 1))
    assert list(map(int, read())) == [2, 2]
    number = 50
    variable.assign(50)
    assert list(map(int, read())) == [51, 51]


def test_the_attributes_of_an_argument_are_followed():
    class Line:
        def __init__(self, wrap):
            self.slope, self.offset = wrap(2.0), wrap(0.0)

    def evaluate(line, x):
        return line.slope * x + line.offset

    compiled, x = tf.function(evaluate), tf.constant(3.0)
    plain, mutable = Line(float), Line(tf.Variable)
    assert float(compiled(plain, x)) == float(compiled(mutable, x)) == 6
    plain.offset += 1.0
    mutable.offset.assign_add(1.0)
    assert (float(compiled(plain, x)), float(compiled(mutable, x))) == (7, 7)
    assert float(tf.function(evaluate).get_concrete_function(plain, x)(x=x)) == 7


def test_variables_are_made_on_the_first_call_only():
    with pytest.raises(ValueError, match="singleton"):
        tf.function(lambda: tf.Variable(1.0))()

    class Counter(tf.Module):
        def __init__(self):
            self.count = None

        @tf.function
        def __call__(self):
            if self.count is None:
                self.count = tf.Variable(0)
            return self.count.assign_add(1)

    counter = Counter()
    assert [int(counter()) for _ in range(3)] == [1, 2, 3]


def test_each_optimiser_with_lazy_state_needs_its_own_function():
    class Momentum:
        velocity = None

        def apply(self, gradient, w):
            if self.velocity is None:
                self.velocity = tf.Variable(tf.zeros_like(w))
            w.assign_sub(0.25 * self.velocity.assign(0.5 * self.velocity + gradient))

    def step(w, optimiser):
        with tf.GradientTape() as tape:
            loss = w * w
        optimiser.apply(tape.gradient(loss, w), w)

    w, first, second = tf.Variable(4.0), Momentum(), Momentum()
    shared = tf.function(step)
    shared(w, first)
    with pytest.raises(ValueError, match="singleton"):
        shared(w, second)
    tf.function(step)(w, second)
    assert float(w) == 1
