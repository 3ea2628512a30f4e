"""Special functions at large arguments, half precision, paired seeds, and variables that change meanwhile."""

import tensorflow as tf

REFERENCE = "eager"


def case_incomplete_beta_with_one_large_parameter():
    cdf = tf.function(tf.math.betainc)
    return cdf(tf.constant([30.0, 30.0, 7.0]), tf.constant([2000.0, 1e5, 1e6]), tf.constant([0.5, 0.1, 0.5]))


def case_many_bfloat16_terms_add_up():
    total = tf.function(lambda x: tf.add_n([x] * 600))
    return tf.cast(total(tf.constant(1.0, tf.bfloat16)), tf.float32)


def case_image_and_mask_flip_together_with_one_seed():
    tf.random.set_seed(1)
    images = tf.reshape(tf.range(128.0), [32, 2, 2, 1])

    def flip(image, mask):
        return tf.image.random_flip_left_right(image, seed=5), tf.image.random_flip_left_right(mask, seed=5)

    pairs = tf.data.Dataset.from_tensor_slices((images, images)).map(flip)
    return all(bool(tf.reduce_all(image == mask)) for image, mask in pairs)


def case_loop_starts_from_a_variable_that_it_writes():
    count = tf.Variable(1.0)

    @tf.function
    def run(n):
        x = count
        for _ in tf.range(n):
            count.assign_add(1.0)
            x = 2 * x
        return x

    return run(tf.constant(2))
