"""What depends on the operating system. `make platforms` runs these on each platform, beside the cases."""

import tailrace as tf


def test_saving_over_a_checkpoint_that_was_restored(tmp_path):
    first, path = tf.Variable(1.0), str(tmp_path / "model")
    checkpoint = tf.train.Checkpoint(first=first, later=tf.Variable(5.0))
    checkpoint.write(path)
    partial = tf.train.Checkpoint(first=first)
    partial.read(path).expect_partial()
    first.assign(2.0)
    tf.train.Checkpoint(first=first, later=tf.Variable(6.0)).write(path)
    # A variable that is made late still gets the value of the checkpoint that was read.
    partial.later = tf.Variable(0.0)
    checkpoint.read(path)
    assert [float(x) for x in (partial.later, checkpoint.first, checkpoint.later)] == [5, 2, 6]
