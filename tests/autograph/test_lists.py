"""Lists whose length depends on tensors."""

from support.parity import MATRIX, VECTOR, agrees

import tailrace as tf

c = tf.constant
COUNTS = (0, 1, 4)
VECTORS = ([3.0, -1.0, 2.0, 7.0], [4.0], [-2.0, -2.0])


@agrees(*COUNTS)
def test_a_list_is_returned(n):
    squares, pairs = [], []
    for i in tf.range(n):
        squares.append(i * i)
        pairs.append({"i": i, "half": (0.5, tf.fill([i], 1.0))})
    return squares, {"pairs": pairs}, len(squares), bool(squares), squares == []


@agrees(-1, 0, 1)
def test_appending_in_a_branch(x):
    items = [1.0]
    if x > 0:
        items.append(tf.cast(x, tf.float32))
    if x >= 0:
        items += [5.0, 6.0]
    return tf.stack(items), items[-1], sum(items)


@agrees(0, 1, 2, -3, 3, -4)
def test_indexing(i):
    items = []
    for k in tf.range(3 + i * 0):
        items.append(k * 10)
    items[0] += 1
    items[i] = items[i] + 5
    return items[i], items[1:], items[::-1], items[:i]


@agrees(*COUNTS)
def test_python_numbers_in_a_list(n):
    fibonacci = [0, 1]
    for _ in range(n):
        fibonacci.append(fibonacci[-1] + fibonacci[-2])
    return tf.stack(fibonacci), c(1.0) * fibonacci[-1], 1 in fibonacci, fibonacci.count(1), fibonacci.index(1)


@agrees(*COUNTS)
def test_numbers_then_tensors(n):
    values = [0]
    for _ in tf.range(n + 1):
        values.append(values[-1] + c(0.5, tf.float64))
    return values[-1], tf.reduce_sum(values[1:])


@agrees(*COUNTS)
def test_other_names_see_the_change(n):
    def record(log, value):
        log.append(value)

    box = {"log": []}
    alias, add = box["log"], box["log"].append
    for i in tf.range(n):
        record(alias, i)
        add(-i)
    return box["log"], alias is box["log"], isinstance(alias, list)


@agrees(*COUNTS)
def test_rebinding_leaves_the_old_list(n):
    first = path = [c(7)]
    for i in tf.range(n):
        path = path + [i]
    return path, first


@agrees(*COUNTS)
def test_adding_in_place_changes_it(n):
    first = path = [c(7)]
    for i in tf.range(n):
        path += [i]
    return path, first


@agrees(1, 3)
def test_nested_lists(n):
    table = []
    for i in tf.range(n):
        row = []
        for j in tf.range(n):
            row.append(i * 10 + j)
        table.append(row)
    return tf.stack(table), table[-1][0], tf.stack([tf.stack(row) for row in table], axis=1)


@agrees(*COUNTS)
def test_ragged_lists(n):
    triangle = [[i + j for j in tf.range(i)] for i in tf.range(n)]
    return [sum(row) for row in triangle], [len(row) for row in triangle]


@agrees(1, 10, 37)
def test_a_stack(n):
    pending, visited = [n], []
    while pending:
        top = pending.pop()
        visited.append(top[None])
        if top > 4:
            pending.extend([top // 2, top // 3])
    visited.pop()
    return tf.concat([c([0])] + visited, axis=0)


@agrees(1, 6)
def test_a_queue(n):
    queue, order = [c(1)], []
    while len(queue) > 0:
        node = queue.pop(0)
        order.insert(0, node)
        for child in (2 * node, 2 * node + 1):
            if child <= n:
                queue.append(child)
    order.reverse()
    return order


@agrees(*COUNTS)
def test_popping_too_much(n):
    items = [1, 2]
    for _ in tf.range(n):
        items.pop()
    return items


@agrees(*COUNTS)
def test_a_python_while_ends_on_the_length(n):
    items = []
    while len(items) < 3:
        if n > len(items):
            items.append(n)
        items.append(c(0))
    return items


@agrees(*VECTORS, signature=[VECTOR])
def test_comprehensions(xs):
    kept = [x * 2 for x in xs if x > 0]
    products = [a * b for a in xs for b in (1.0, 2.0)]
    return kept, tf.add_n(products), [i * x for i, x in enumerate(reversed(kept))], list(xs), tuple(xs)[-1]


@agrees([1.0, -2.0, 3.0])
def test_a_comprehension_over_a_known_length_is_a_plain_list(xs):
    first, *rest = [x + 1 for x in xs]
    if first > 0:
        rest.append(first)
    return rest, {k: x for k, x in zip("abc", xs)}, [x for x in (xs[0], xs[1]) if x > 0]  # noqa: C416


@agrees(*VECTORS, signature=[VECTOR])
def test_a_walrus_in_a_comprehension(xs):
    total = 0.0
    return [total := total + x for x in xs], total


@agrees([[1.0, 2.0], [3.0, 4.0]], [[5.0, 6.0]], signature=[MATRIX])
def test_gradients_through_a_list(rows):
    with tf.GradientTape() as outer:
        outer.watch(rows)
        with tf.GradientTape() as tape:
            tape.watch(rows)
            states = [tf.ones([2])]
            for row in rows:
                states.append(tf.tanh(states[-1] * row + states[0]))
            loss = tf.reduce_sum(tf.stack(states, axis=1) ** 2) + tf.reduce_sum(tf.concat(states, 0))
        first = tape.gradient(loss, rows)
    return first, outer.gradient(first, rows)


@agrees(0, 1, 2, 7)
def test_a_tensor_says_which_item_to_set(i):
    short, long = [0, 0, 0], [0.0] * 20
    for k in tf.range(i):
        short[k % 3] += 1
        long[k * 2] += tf.cast(k, tf.float32)
    short[i] = 9
    return short, long


@agrees(*COUNTS)
def test_a_table_of_tensor_length(n):
    ways = [1] + [0] * int(n)
    for coin in (1, 2):
        for amount in range(coin, n + 1):
            ways[amount] += ways[amount - coin]
    return ways


@agrees([3.0, 1.0, 2.0], [1.0], signature=[VECTOR])
def test_sorting_in_place(xs):
    items = list(xs)
    for i in range(1, len(items)):
        j = i
        while j > 0 and items[j - 1] > items[j]:
            items[j - 1], items[j] = items[j], items[j - 1]
            j -= 1
    return tf.stack(items)


@agrees(*COUNTS)
def test_lists_pass_through_other_tf_functions(n):
    @tf.function
    def count_up(n):
        return [i for i in tf.range(n)]  # noqa: C416

    @tf.function
    def total(items):
        return sum(items, c(0))

    items = count_up(n)
    items.append(c(10))
    return total(items)


@agrees(1, 4)
def test_lists_in_a_dict_of_histories(n):
    history = {"loss": [], "step": []}
    for i in tf.range(n):
        for name, value in (("loss", 1.0 / tf.cast(i + 1, tf.float32)), ("step", i)):
            history[name].append(value)
    return {name: tf.stack(values) for name, values in history.items()}


@agrees(1, 4)
def test_unzipping(n):
    pairs = []
    for i in tf.range(n):
        pairs.append((i, tf.cast(i, tf.float32) / 2))
    whole, halves = zip(*pairs)
    return tf.stack(whole), tf.stack(halves)


@agrees(1, 4)
def test_spreading_into_a_display(n):
    items = [c(1)]
    for i in tf.range(n):
        items = [*items, i]
    head, *tail = items
    return head, tail


@agrees(1, 4)
def test_a_list_is_emptied_and_refilled(n):
    batch, sums = [], []
    for i in tf.range(n * 2):
        batch.append(i)
        if len(batch) == 3:
            sums.append(tf.reduce_sum(batch))
            batch = []
    return batch, sums


@agrees(0, 2, 5)
def test_changing_an_item_of_a_nested_list(n):
    buckets = [[], []]
    for i in tf.range(n):
        buckets[i % 2].append(i)
    grid = [[0, 0] for _ in range(3)]
    for i in tf.range(n):
        grid[i % 3][i % 2] += i
    return buckets, grid


@agrees(*COUNTS)
def test_a_table_of_two_dimensions(n):
    dp = [[0] * 3 for _ in range(n + 1)]
    for i in range(1, n + 1):
        for j in range(3):
            dp[i][j] = dp[i - 1][j] + i * j
    return dp[n][2]


@agrees(*COUNTS)
def test_appending_to_the_last_item(n):
    groups = [[]]
    for i in tf.range(n):
        groups[-1].append(i)
        if i % 2 == 1:
            groups.append([])
    return [len(g) for g in groups]


@agrees(*COUNTS)
def test_functions_that_take_lists(n):
    xs = [c([1.0, 2.0])]
    for _ in tf.range(n):
        xs.append(xs[-1] * 2)
    return (
        tf.stack(xs, -1),
        tf.concat(xs, axis=-1),
        tf.concat(values=xs, axis=0),
        tf.reduce_mean(xs, 0),
        tf.convert_to_tensor(xs),
        tf.add_n(xs),
        tf.math.reduce_max(xs[-2:]),
        tf.nest.flatten(xs),
        tf.nest.map_structure(lambda v: v + 1, xs),
    )


@agrees(*COUNTS)
def test_joining_lists_of_numbers(n):
    xs = [[0]]
    for i in tf.range(n):
        xs.append([i, i])
    return tf.concat(xs, 0)


@agrees(1, 2, 9)
def test_appending_to_the_list_that_the_loop_is_over(n):
    queue = [c(1)]
    for node in queue:
        if 2 * node <= n:
            queue += [2 * node, 2 * node + 1]
    for i, node in enumerate(queue):
        if i < 2:
            queue.append(-node)
    return queue


@agrees(*COUNTS)
def test_only_a_lone_scalar_can_be_concatenated(n):
    return tf.concat([i + 7 for i in tf.range(n)], 0)


@agrees(*COUNTS)
def test_repeating_and_comparing(n):
    items = list(range(n))
    return items * 2, int(n) * items, items == [0], items != items[::-1], items == [0, 1, 2, 4]


@agrees(*COUNTS)
def test_assigning_to_slices(n):
    items = [9, *range(n)]
    items[1:2] = [5, 6]
    items[3:1] = [7]
    items[-1:] = items
    del items[:1]
    del items[n + 3 :]
    return items
