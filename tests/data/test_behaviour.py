"""Shuffling, threads, caches and errors."""

import collections
import copy
import itertools
import threading
import time
import types

import numpy as np
import pytest
from support.data_pipelines import plain

import tailrace as tf
from tailrace._src.data import shuffling

Dataset = tf.data.Dataset
slices = Dataset.from_tensor_slices
NUMBER = tf.TensorSpec([], tf.int64)
Invalid = tf.errors.InvalidArgumentError


def generated(generator):
    return Dataset.from_generator(generator, output_signature=NUMBER)


def order(dataset):
    return plain(dataset.batch(10**6))[0]


def test_seeds():
    tf.random.set_seed(None)
    a, b, c = (Dataset.range(30).shuffle(30, seed) for seed in (1, 1, 2))
    first, second = order(a), order(a)
    assert sorted(first) == sorted(second) == list(range(30))
    assert order(c) != first != second
    assert [plain(b), plain(b)] == [first, second]
    fixed = Dataset.range(30).shuffle(30, reshuffle_each_iteration=False)
    assert order(fixed.repeat(2)) == order(fixed) + order(fixed)
    assert order(fixed) != order(Dataset.range(30).shuffle(30))


def test_every_order_is_as_likely():
    counts = collections.Counter(map(tuple, plain(Dataset.range(3).shuffle(3, 0).repeat(1200).batch(3))))
    assert len(counts) == 6
    assert all(150 < n < 250 for n in counts.values())


@pytest.mark.parametrize("size", [2, 7, 500])
def test_positions_are_shuffled_as_a_buffer_of_elements_is(size):
    found = order(Dataset.range(99).shuffle(size, 5))
    assert found == order(generated(lambda: range(99)).shuffle(size, 5))
    assert all(x < i + size for i, x in enumerate(found))


def test_an_endless_shuffle_goes_on_from_one_stretch_to_the_next():
    count = 2 * shuffling._STRETCH + 50
    endless, finite = (Dataset.range(n).shuffle(40, 3).take(count) for n in (10**15, 2 * count))
    assert order(endless) == order(finite)
    assert plain(tf.function(lambda d: d.batch(count).get_single_element())(endless)) == order(finite)


def test_random_numbers_in_map_do_not_depend_on_batching_or_on_other_draws():
    def make():
        tf.random.set_seed(7)
        return Dataset.range(6).map(lambda _: tf.random.uniform([], 0, 10**9, tf.int32))

    found = [(int(x), tf.random.normal([]))[0] for x in make()]
    assert found == order(make())
    assert len(set(found + order(make().repeat(2))[6:])) == 12


def test_sampling_follows_the_weights_and_drains_every_source():
    sources = [Dataset.from_tensors(0).repeat(), Dataset.from_tensors(1).repeat()]
    assert 0.72 < np.mean(order(Dataset.sample_from_datasets(sources, [1.0, 3.0], seed=0).take(2000))) < 0.78
    short = [Dataset.range(3), Dataset.range(3, 50)]
    assert sorted(order(Dataset.sample_from_datasets(short, seed=0))) == list(range(50))
    assert len(order(Dataset.sample_from_datasets(short, seed=0, stop_on_empty_dataset=True))) < 50
    assert len(set(order(Dataset.random(1).take(20)))) == 20


def threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("tailrace-")]


def assert_end(started):
    assert started
    for thread in started:
        thread.join(10)
        assert not thread.is_alive()


def test_prefetch_works_ahead_within_its_buffer_and_ends_with_the_iterator():
    made, is_full = [], threading.Event()

    def generator():
        for i in range(100):
            made.append(i)
            if i == 3:
                is_full.set()
            yield i

    iterator = iter(generated(generator).prefetch(3))
    assert int(next(iterator)) == 0
    assert is_full.wait(10)
    started = threads()
    del iterator
    assert_end(started)
    assert made == [0, 1, 2, 3]


def test_the_thread_of_a_loop_in_a_function_ends_with_the_call():
    seen = set()

    def generator():
        while True:
            seen.add(threading.current_thread())
            yield 1

    assert int(tf.function(lambda d: next(iter(d)))(generated(generator).prefetch(1))) == 1
    assert_end(seen)


def test_a_quick_reader_computes_for_itself_until_it_pauses(monkeypatch):
    from tailrace._src.data.threads import AheadIfWorthwhile

    clock = types.SimpleNamespace(now=0.0, perf_counter=lambda: clock.now, thread_time=lambda: 0.0)
    monkeypatch.setattr("tailrace._src.data.threads.time", clock)
    stream = AheadIfWorthwhile(((i, threading.current_thread()) for i in range(300)), 2)
    found = [next(stream) for _ in range(100)]
    clock.now += 1
    found += stream
    assert [i for i, _ in found] == list(range(300))
    is_own = [thread is threading.current_thread() for _, thread in found]
    assert [is_own[i] for i in (0, 99, 100, 299)] == [False, True, False, True]
    assert list(stream) == []


def test_a_prefetched_generator_stays_on_one_thread():
    def generator():
        return (hash(threading.current_thread()) % 2**31 for _ in range(500))

    assert len(set(plain(generated(generator).map(lambda x: x).prefetch(2)))) == 1


def test_slow_elements_from_memory_are_prefetched(monkeypatch):
    monkeypatch.setattr("tailrace._src.data.iterators._WORTH_A_THREAD", -1)
    iterator = iter(Dataset.range(9).map(lambda x: x * 2).prefetch(2))
    assert [int(step(iterator)) for step in [next] * 4 + [tf.function(lambda i: next(i)), next]] == [
        0,
        2,
        4,
        6,
        8,
        10,
    ]
    started = threads()
    del iterator
    assert_end(started)


def test_parallel_calls_run_at_once_and_keep_the_order():
    barrier = threading.Barrier(3, timeout=10)

    def meet(x):
        time.sleep(0.002 * barrier.wait())
        return x

    assert plain(Dataset.range(6).map(lambda x: tf.numpy_function(meet, [x], tf.int64), 3)) == list(range(6))


@pytest.mark.parametrize("in_a_file", [False, True])
def test_a_cache_keeps_only_a_whole_pass(tmp_path, in_a_file):
    passes = []

    def generator():
        passes.append(1)
        yield from range(3)

    dataset = generated(generator).map(lambda x: (x, ["a", "bc"])).cache(tmp_path / "c" if in_a_file else "")
    next(iter(dataset))
    assert list(tmp_path.iterdir()) == []
    assert plain(dataset) == plain(dataset) == [(i, [b"a", b"bc"]) for i in range(3)]
    assert len(passes) == 2


def test_a_cache_fixes_what_is_random_before_it():
    dataset = Dataset.range(20).shuffle(20).cache()
    assert order(dataset) == plain(dataset) != list(range(20))


def test_a_damaged_cache_is_reported(tmp_path):
    dataset = Dataset.range(3).cache(tmp_path / "c")
    plain(dataset)
    (path,) = tmp_path.iterdir()
    whole = path.read_bytes()
    for end in range(len(whole)):
        path.write_bytes(whole[:end])
        with pytest.raises(tf.errors.DataLossError, match="Delete it"):
            plain(dataset)


def test_every_flipped_bit_of_a_cache_is_reported_before_a_wrong_element(tmp_path):
    dataset = Dataset.from_tensor_slices(([1.5, 2.5], ["a", "bc"])).cache(tmp_path / "c")
    good = plain(dataset)
    (path,) = tmp_path.iterdir()
    whole = int.from_bytes(path.read_bytes()), path.stat().st_size
    for bit in range(8 * whole[1]):
        path.write_bytes((whole[0] ^ 1 << bit).to_bytes(whole[1]))
        with pytest.raises(tf.errors.DataLossError, match="Delete it"):
            for element, expected in zip(dataset.as_numpy_iterator(), [*good, None]):
                assert element == expected


def test_two_passes_that_write_one_cache_leave_one_of_them_whole(tmp_path):
    first, second = (iter(Dataset.range(n, n + 3).cache(tmp_path / "c")) for n in (0, 10))
    assert [int(next(it)) for it in (first, second, first, second)] == [0, 10, 1, 11]
    assert [int(x) for x in (*first, *second)] == [2, 12]
    assert plain(Dataset.range(0).cache(tmp_path / "c")) == [10, 11, 12]
    assert len(list(tmp_path.iterdir())) == 1


def test_a_cache_file_goes_on_after_an_error_of_its_source(tmp_path):
    numbers = Dataset.from_tensor_slices(["1", "x", "3"]).map(tf.strings.to_number)
    dataset = numbers.cache(tmp_path / "c").ignore_errors()
    assert plain(dataset) == plain(dataset) == [1, 3]


@pytest.mark.parametrize(
    ("sizes", "drops", "outer", "batches"),
    [
        ([1, 2], False, None, [[0], [1, 2], [3], [4, 5]]),
        ([2, 0, 3], False, None, [[0, 1], [], [2, 3, 4], [5]]),
        ([0, 4], False, None, [[], [0, 1, 2, 3], [], [4, 5]]),
        ([3, 0], False, None, [[0, 1, 2], [], [3, 4, 5], []]),
        ([4, 3], True, None, [[0, 1, 2, 3]]),
        ([4, 4], True, 4, [[0, 1, 2, 3]]),
    ],
)
def test_rebatch_takes_several_sizes_in_turn(sizes, drops, outer, batches):
    dataset = Dataset.range(6).batch(3).rebatch(sizes, drops)
    assert plain(dataset) == batches and dataset.element_spec.shape.as_list() == [outer]


@pytest.mark.parametrize("sizes", [[0, 0], [2, -1]])
def test_rebatch_refuses_sizes_that_would_never_end(sizes):
    with pytest.raises(tf.errors.InvalidArgumentError, match="batch sizes"):
        Dataset.range(6).batch(3).rebatch(sizes)


def failing():
    yield 1
    raise KeyError("lost")


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: generated(failing).prefetch(2), tf.errors.UnknownError, "KeyError: 'lost'"),
        (lambda: generated(lambda: [1, [2]]), Invalid, r"shape \(1,\) where an element of shape \(\)"),
        (lambda: slices([0, 5]).map(lambda i: tf.gather([1, 2], i)).cache(), Invalid, "5 is not in"),
    ],
)
def test_an_error_reaches_the_consumer_after_the_elements_before_it(make, error, message):
    iterator, total = iter(make()), tf.Variable(0)
    assert int(next(iterator)) == 1
    with pytest.raises(error, match=message):
        next(iterator)

    @tf.function
    def add_up(dataset):
        for x in dataset:
            total.assign_add(tf.cast(x, tf.int32))

    with pytest.raises(error, match=message):
        add_up(make())
    assert int(total) == 1


@pytest.mark.parametrize("source", [Dataset.range(9).shuffle(9), generated(lambda: range(9))])
def test_a_checkpoint_keeps_the_place_of_an_iterator(tmp_path, source):
    old, new = (iter(source.repeat().batch(2)) for _ in range(2))
    next(old)
    path = tf.train.Checkpoint(iterator=old).save(str(tmp_path / "c"))
    expected = [plain(next(old)) for _ in range(6)]
    for iterator in (old, new):
        tf.train.Checkpoint(iterator=iterator).restore(path).assert_consumed()
        assert [plain(next(iterator)) for _ in range(6)] == expected


def noisy(x):
    return x * 100 + tf.random.uniform([], 0, 100, tf.int64)


RANDOM_STREAMS = {
    "shuffle": lambda numbers: numbers.shuffle(5),
    "fixed order": lambda numbers: numbers.shuffle(5, reshuffle_each_iteration=False),
    "draws": lambda numbers: numbers.shuffle(5, seed=1).map(noisy).prefetch(2),
    "inner shuffle": lambda numbers: numbers.flat_map(lambda _: Dataset.range(3).shuffle(3)),
}


@pytest.mark.parametrize("name", RANDOM_STREAMS)
def test_a_restored_stream_makes_the_same_random_choices(tmp_path, name):
    def make():
        return RANDOM_STREAMS[name](generated(lambda: range(7))).repeat()

    dataset = make()
    old = iter(dataset)
    for _ in range(3):
        # Other iterators use up passes in between.
        next(iter(dataset))
        list(itertools.islice(old, 8))
    path = tf.train.Checkpoint(iterator=old).write(tmp_path / "c")
    expected = list(map(int, itertools.islice(old, 30)))
    for iterator in (old, iter(make())):
        tf.train.Checkpoint(iterator=iterator).read(path).assert_consumed()
        assert list(map(int, itertools.islice(iterator, 30))) == expected


@pytest.mark.parametrize("take", [next, tf.function(next)], ids=["captured", "passed on"])
def test_a_function_that_was_traced_before_a_restore_follows_it(tmp_path, take):
    old, new = (iter(Dataset.range(20).shuffle(20).map(noisy)) for _ in range(2))
    step = tf.function(lambda: take(new))
    step(), next(old), next(old)
    tf.train.Checkpoint(iterator=new).read(tf.train.Checkpoint(iterator=old).write(tmp_path / "c"))
    assert [int(step()) for _ in range(18)] == list(map(int, old))


def test_a_copy_of_a_module_can_have_a_dataset():
    module = tf.Module()
    module.dataset = Dataset.range(2).map(lambda x: x + 1)
    assert plain(module.dataset) == plain(copy.deepcopy(module).dataset) == [1, 2]


def test_element_spec():
    dataset = slices({"x": np.zeros([5, 3], np.float32)})
    assert dataset.element_spec == {"x": tf.TensorSpec([3])}
    assert dataset.batch(2).element_spec == {"x": tf.TensorSpec([None, 3])}
    assert dataset.batch(2, True).map(lambda d: d["x"] > 0).element_spec == tf.TensorSpec([2, 3], tf.bool)
    assert dataset.window(2).element_spec == {"x": tf.data.DatasetSpec(tf.TensorSpec([3]))}
    assert int(dataset.repeat().enumerate().cardinality()) == tf.data.INFINITE_CARDINALITY


def test_options_are_kept():
    options = tf.data.Options()
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    kept = Dataset.range(3).with_options(options).batch(2).with_options(tf.data.Options()).options()
    assert kept.experimental_distribute.auto_shard_policy == tf.data.experimental.AutoShardPolicy.OFF


def ragged():
    return Dataset.range(3).map(lambda n: tf.range(n))


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda: slices(([1, 2], [1, 2, 3])), ValueError, "Dimensions 2 and 3"),
        (lambda: slices(1), ValueError, "not scalars"),
        (lambda: Dataset.range(3).batch(0), Invalid, "greater than zero"),
        (lambda: Dataset.range(3).shuffle(0), Invalid, "greater than zero"),
        (lambda: Dataset.range(3).shard(2, 2), Invalid, "between 0 and"),
        (lambda: Dataset.range(0, 3, 0), Invalid, "non-zero"),
        (lambda: len(Dataset.range(3).repeat()), TypeError, "infinite"),
        (lambda: len(generated(list)), TypeError, "unknown"),
        (lambda: Dataset.zip([Dataset.range(3)]), TypeError, "tuples or dicts"),
        (lambda: Dataset.range(3).concatenate(slices([1.0])), TypeError, "Incompatible dataset elements"),
        (lambda: Dataset.range(3).filter(lambda x: x), ValueError, "scalar bool"),
        (lambda: Dataset.range(3).flat_map(lambda x: x), TypeError, "must return a `Dataset`"),
        (lambda: Dataset.range(3).unbatch(), ValueError, "scalar components"),
        (lambda: Dataset.range(3).window(2).batch(2), TypeError, "flat_map"),
        (lambda: Dataset.range(2).get_single_element(), Invalid, "more than one"),
        (lambda: plain(ragged().batch(2)), Invalid, "different shapes"),
        (lambda: plain(ragged().padded_batch(3, [1])), tf.errors.DataLossError, "smaller size"),
        (lambda: ragged().padded_batch(3, [1, 1]), ValueError, "not compatible"),
        (lambda: Dataset.list_files("no such folder/*"), Invalid, "No files matched"),
        (lambda: plain(tf.data.TextLineDataset("no such file")), tf.errors.NotFoundError, "no such file"),
        (lambda: plain(tf.data.TextLineDataset(__file__, "GZIP")), tf.errors.DataLossError, "gzip"),
        (lambda: Dataset.from_generator(list), TypeError, "output_signature"),
        (lambda: Dataset.range(3).fingerprint, AttributeError, "does not have tf.data.Dataset.fingerprint"),
        (lambda: Dataset.fingerprint, AttributeError, "does not have tf.data.Dataset.fingerprint"),
        (tf.function(lambda: list(Dataset.range(3)), autograph=False), TypeError, "Python cannot iterate"),
    ],
)
def test_misuse(action, error, message):
    with pytest.raises(error, match=message):
        action()


def lines():
    return Dataset.from_generator(lambda: range(30), output_signature=tf.TensorSpec([], tf.int64))


@pytest.mark.parametrize("earlier_passes", [0, 2])
@pytest.mark.parametrize(
    "make",
    [
        lambda: Dataset.range(30).shuffle(30).cache().repeat(2),
        lambda: (
            Dataset.range(30).map(lambda x: x + tf.random.uniform([], 0, 999, tf.int64)).cache().shuffle(9)
        ),
        lambda: lines().shuffle(30).cache(),
        lambda: lines().cache().shuffle(30).repeat(2),
        lambda: lines().shuffle(9).cache().shuffle(9).cache().shuffle(9).filter(lambda x: x > 2),
    ],
)
def test_an_iterator_over_a_cache_is_restored_with_its_elements(make, earlier_passes, tmp_path):
    dataset = make()
    for _ in range(earlier_passes):
        plain(dataset)
    iterator = iter(dataset)
    for _ in range(7):
        next(iterator)
    path = tf.train.Checkpoint(iterator=iterator).write(tmp_path / "c")
    rest = [int(x) for x in iterator]
    # A new dataset has other seeds and an empty cache, as in another process.
    for restored in iter(make()), iterator:
        tf.train.Checkpoint(iterator=restored).read(path).assert_consumed()
        assert [int(x) for x in restored] == rest


def test_a_captured_iterator_is_not_given_other_cached_elements(tmp_path):
    saved, other = (iter(Dataset.range(30).shuffle(30).cache()) for _ in range(2))
    path = tf.train.Checkpoint(iterator=saved).write(tmp_path / "c")
    tf.function(lambda: next(other))()
    with pytest.raises(tf.errors.FailedPreconditionError, match="before that function's first call"):
        tf.train.Checkpoint(iterator=other).read(path)
