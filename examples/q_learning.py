"""Learn the way through a maze by Q-learning, and draw it.

    tailrace run examples/q_learning.py

The environment, the agent and all the episodes are one function, full of branches on tensors.
"""

import argparse

import tensorflow as tf

MAZE = [
    "###########",
    "#S..#.....#",
    "##.##.###.#",
    "#.....#...#",
    "#.###.#.###",
    "#...#.#..G#",
    "###########",
]
CELLS, WIDTH = "".join(MAZE), len(MAZE[0])
START, GOAL = CELLS.index("S"), CELLS.index("G")
WALLS = tf.constant([cell == "#" for cell in CELLS])
MOVES = tf.constant([-WIDTH, WIDTH, -1, 1])

# The worth of each move from each cell: minus the number of steps that are still to go.
values = tf.Variable(tf.zeros([len(CELLS), 4]))


def move(cell, action):
    target = cell + MOVES[action]
    return cell if WALLS[target] else target


def best_action(cell):
    return tf.argmax(values[cell], output_type=tf.int32)


@tf.function
def train(episodes, exploration=0.1, rate=0.5):
    """Return how many steps each episode took."""
    lengths = tf.TensorArray(tf.int32, size=episodes)
    for episode in tf.range(episodes):
        cell, steps = tf.constant(START), 0
        while cell != GOAL:
            explore = tf.random.uniform([]) < exploration
            action = tf.random.uniform([], maxval=4, dtype=tf.int32) if explore else best_action(cell)
            following = move(cell, action)
            surprise = tf.reduce_max(values[following]) - 1.0 - values[cell, action]
            values.scatter_nd_add([[cell, action]], [rate * surprise])
            cell, steps = following, steps + 1
        lengths = lengths.write(episode, steps)
    return lengths.stack()


@tf.function
def greedy_path():
    """Return the cells on the way that has been learnt. A way that goes in circles is cut off."""
    path = tf.constant([START])
    while path[-1] != GOAL and tf.size(path) < len(CELLS):
        tf.autograph.experimental.set_loop_options(shape_invariants=[(path, tf.TensorShape([None]))])
        path = tf.concat([path, [move(path[-1], best_action(path[-1]))]], axis=0)
    return path


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--episodes", type=int, default=300)
    args = parser.parse_args()
    if args.episodes < 1:
        parser.error("--episodes must be at least 1")

    tf.random.set_seed(0)
    print("steps in each episode:", end=" ")
    lengths = train(tf.constant(args.episodes)).numpy()
    print(*lengths[:5], "...", *lengths[-5:])
    path = greedy_path().numpy().tolist()
    drawn = "".join("o" if i in path and cell == "." else cell for i, cell in enumerate(CELLS))
    for start in range(0, len(CELLS), WIDTH):
        print(drawn[start : start + WIDTH])
    print(f"reached the goal in {len(path) - 1} steps" if path[-1] == GOAL else "did not reach the goal")


if __name__ == "__main__":
    main()
