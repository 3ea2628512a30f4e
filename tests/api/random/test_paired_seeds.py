"""In a graph each draw with `seed=` has its own stream. Every stream follows that seed's eager sequence."""

import numpy as np
import pytest

import tailrace as tf

Dataset = tf.data.Dataset


def draw(seed=1):
    return tf.random.uniform([], 0, 2**30, tf.int32, seed=seed)


def plain(value):
    return np.asarray(tf.nest.map_structure(np.asarray, value)).tolist()


@pytest.fixture
def sequence():
    tf.random.set_seed(3)
    numbers = [int(draw()) for _ in range(12)]
    assert len(set(numbers)) == len(numbers)
    tf.random.set_seed(3)
    return numbers


def test_draws_agree_call_after_call_and_start_again_with_the_global_seed(sequence):
    three = tf.function(lambda: [draw(), *(draw() for _ in range(2))])
    for _ in range(2):
        assert plain([three() for _ in range(3)]) == [[n] * 3 for n in sequence[:3]]
        tf.random.set_seed(3)


def test_every_kind_of_draw_pairs():
    image = tf.reshape(tf.range(192.0), [4, 4, 4, 3])

    def augmented():
        return [
            tf.image.random_flip_left_right(image, seed=2),
            tf.image.random_crop(image, [2, 2, 2, 3], seed=2),
            tf.random.shuffle(image, seed=2),
            tf.nn.dropout(image, 0.5, seed=2),
            tf.random.gamma([3], 2.0, seed=2),
        ]

    both = tf.function(lambda: (augmented(), augmented()))
    first, second = both(), both()
    for left, right in (first, second):
        assert list(map(plain, left)) == list(map(plain, right))
    assert plain(first[0][3]) != plain(second[0][3])


def test_functions_traces_and_eager_mode_leave_each_other_alone(sequence):
    f, g = tf.function(lambda x: draw()), tf.function(lambda: draw())
    found = [f(1), f(1), f(2), g(), draw(), f(1), f(2)]
    assert plain(found) == [sequence[i] for i in (0, 1, 0, 0, 0, 2, 1)]


def test_each_call_of_a_nested_function_is_a_draw_of_its_own(sequence):
    inner = tf.function(lambda: draw())
    outer = tf.function(lambda: (inner(), inner(), draw()))
    assert int(inner()) == sequence[0]
    assert plain([outer(), outer()]) == [[n] * 3 for n in sequence[:2]]
    assert int(inner()) == sequence[1]


def test_a_draw_in_a_branch_moves_on_only_when_it_runs(sequence):
    @tf.function
    def f(flag):
        return draw(), draw() if flag else -draw()

    a, b, c, d = sequence[:4]
    assert plain([f(tf.constant(i % 2 == 0)) for i in range(4)]) == [[a, a], [b, -a], [c, b], [d, -b]]


def counted(step):
    for _ in tf.range(4):
        step()


def begun_in_python(step):
    while True:
        if step() == 4:
            break


def short_with_break(step):
    for _ in range(6):
        if step() == 4:
            break


def long_with_break(step):
    for _ in range(1000):
        if step() == 4:
            break


def unrolled_over_a_tensor(step):
    for _ in zip(tf.range(4), tf.range(4)):
        step()


def explicit(step):
    tf.while_loop(lambda i: i < 4, lambda i: step(), [0])


@pytest.mark.parametrize(
    "loop", [counted, begun_in_python, short_with_break, long_with_break, unrolled_over_a_tensor, explicit]
)
def test_the_iterations_of_a_loop_that_a_tensor_controls_differ(sequence, loop):
    rows, count = tf.Variable(tf.zeros([8, 2], tf.int32)), tf.Variable(0)

    def step():
        rows[count].assign([draw(), draw()])
        return count.assign_add(1) + 0

    tf.function(loop)(step)
    assert plain(rows[:4]) == [[n, n] for n in sequence[:4]]


def test_the_test_of_a_while_loop_is_one_draw(sequence):
    def position(wanted):
        steps = tf.constant(0)
        while draw() != wanted:
            steps += 1
        return steps

    assert int(tf.function(position)(tf.constant(sequence[5]))) == 5


def test_a_trace_for_a_changed_capture_carries_on(sequence):
    offset = "a"

    @tf.function(on_stale="retrace")
    def f():
        return draw(), draw(), len(offset)

    found = []
    for offset in ("a", "bb", "ccc"):  # noqa: B007
        found.append(f())
    assert plain(found) == [[n, n, i + 1] for i, n in enumerate(sequence[:3])]


def test_the_call_that_makes_variables_is_the_first_of_the_sequence(sequence):
    made = []

    @tf.function
    def f():
        if not made:
            made.append(tf.Variable(draw()))
            made[0].assign_add(1)
        return draw(), draw()

    assert plain([f(), f(), f()]) == [[n, n] for n in sequence[:3]]


def test_a_taped_call_draws_once(sequence):
    f, x = tf.function(lambda x: x * tf.cast(draw() + draw(), tf.float64)), tf.constant(1.0, tf.float64)
    for n in sequence[:2]:
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = f(x)
        assert float(y) == float(tape.gradient(y, x)) == 2 * n


def test_a_loaded_function_pairs(sequence, tmp_path):
    module = tf.Module()
    module.f = tf.function(lambda: (draw(), draw()), input_signature=[])
    tf.saved_model.save(module, tmp_path)
    loaded = tf.saved_model.load(tmp_path)
    assert plain([loaded.f(), loaded.f()]) == [[n, n] for n in sequence[:2]]
    for extra in tmp_path.rglob("tailrace_graphs.json"):
        extra.unlink()
    from_operations = tf.saved_model.load(tmp_path)
    (a, b), (c, d) = plain([from_operations.f(), from_operations.f()])
    assert a == b != c == d


def test_the_modes_agree_about_a_draw_wherever_their_streams_are(sequence):
    f = tf.function(lambda: draw())
    assert plain([f(), f(), draw()]) == [sequence[i] for i in (0, 1, 0)]
    assert tf.debugging.compare_modes(f)
    assert not tf.debugging.compare_modes(lambda: (draw(), draw()))
    assert plain([f(), draw()]) == [sequence[2], sequence[1]]


def assert_pairs(*passes):
    rows = [row for dataset in passes for row in plain(list(dataset))]
    assert all(left == right for left, right in rows)
    assert len({left for left, _ in rows}) == len(rows)


@pytest.mark.parametrize(
    "source", [lambda: Dataset.range(5), lambda: Dataset.range(5).filter(lambda i: i >= 0)]
)
def test_draws_pair_in_a_map_and_between_maps(source):
    nested = tf.function(lambda: draw())
    pairs = source().map(lambda i: (draw(), draw(None), draw(2), nested())[::3])
    assert_pairs(pairs, pairs.repeat(2), pairs.batch(2).unbatch())

    images, masks = (source().map(lambda i: draw()) for _ in range(2))
    next(iter(images))
    zipped = Dataset.zip(images, masks)
    assert_pairs(zipped, zipped.repeat(2), Dataset.zip(images, images), images.map(lambda x: (x, draw())))


def test_draws_pair_in_the_loops_of_a_map_and_in_a_graph_that_reads_it():
    def summed():
        total = 0
        for _ in tf.range(2):
            total += draw() // 2
        return total

    pairs = Dataset.range(4).map(lambda i: (summed(), summed()))
    assert_pairs(pairs, pairs)

    @tf.function
    def read(dataset):
        rows = tf.TensorArray(tf.int32, 0, dynamic_size=True)
        for pair in dataset:
            rows = rows.write(rows.size(), tf.stack(pair))
        return rows.stack()

    images, masks = (Dataset.range(4).map(lambda i: draw()) for _ in range(2))
    next(iter(masks))
    zipped = Dataset.zip(images, masks)
    assert_pairs(read(zipped), read(zipped))


def test_an_iterator_saves_one_key_for_each_seed(tmp_path):
    def iterator():
        return iter(Dataset.range(6).map(lambda i: (draw(), draw(), draw(2))))

    first = iterator()
    next(first)
    path = tf.train.Checkpoint(data=first).save(tmp_path / "it")
    assert [shape for name, shape in tf.train.list_variables(path) if "seeds" in name] == [[2]]
    second = iterator()
    tf.train.Checkpoint(data=second).restore(path)
    assert plain(list(second)) == plain(list(first))
