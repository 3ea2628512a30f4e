"""Fit a logistic growth curve with TensorFlow Probability's NUTS sampler, and draw the posterior.

    tailrace run examples/bayesian_growth.py --output posterior.png

docs/libraries.md says how to install TensorFlow Probability. The measurements are simulated.
"""

import argparse
import time

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from matplotlib.figure import Figure

tfd = tfp.distributions
TRUTH = {"capacity": 80.0, "rate": 0.7, "midpoint": 6.0, "noise": 0.08}
DAYS = np.linspace(0, 14, 30, dtype=np.float32)
CHAINS, WARM_UP, DRAWS = 4, 500, 1000


def curve(capacity, rate, midpoint):
    return capacity[..., None] * tf.sigmoid(rate[..., None] * (DAYS - midpoint[..., None]))


@tfd.JointDistributionCoroutineAutoBatched
def model():
    capacity = yield tfd.LogNormal(4.0, 1.0, name="capacity")
    rate = yield tfd.HalfNormal(1.0, name="rate")
    midpoint = yield tfd.Normal(7.0, 3.0, name="midpoint")
    noise = yield tfd.HalfNormal(0.3, name="noise")
    yield tfd.LogNormal(tf.math.log(curve(capacity, rate, midpoint)), noise, name="sizes")


@tf.function(autograph=False)
def sample(sizes, seed):
    return tfp.experimental.mcmc.windowed_adaptive_nuts(
        DRAWS, model, n_chains=CHAINS, num_adaptation_steps=WARM_UP, seed=seed, sizes=sizes
    ).all_states


def plot(posterior, sizes, path):
    figure = Figure(figsize=(9, 5), layout="constrained")
    axes = figure.subplot_mosaic([["fit"] * len(TRUTH), list(TRUTH)])
    curves = np.reshape(curve(*posterior[:3]), [-1, len(DAYS)])
    axes["fit"].fill_between(
        DAYS, *np.percentile(curves, [5, 95], 0), alpha=0.4, label="90% of the posterior"
    )
    axes["fit"].plot(DAYS, sizes, "k.", label="measured")
    axes["fit"].set(xlabel="day", ylabel="size")
    axes["fit"].legend()
    for name, draws in posterior._asdict().items():
        axes[name].hist(np.ravel(draws), 40)
        axes[name].axvline(TRUTH[name], color="black")
        axes[name].set(xlabel=name, yticks=[])
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--output", default="posterior.png")
    output = parser.parse_args().output
    *shape, noise = map(tf.constant, TRUTH.values())
    sizes = curve(*shape) * np.random.default_rng(0).lognormal(0, noise, len(DAYS)).astype(np.float32)
    for what in ("Compiling and sampling", "Sampling again"):
        start = time.perf_counter()
        posterior = sample(sizes, tf.constant([1, 2]))
        print(f"{what} took {time.perf_counter() - start:.2f} s.")
    for name, draws in posterior._asdict().items():
        r_hat = tfp.mcmc.potential_scale_reduction(draws)
        print(f"{name} {np.mean(draws):.3f} ± {np.std(draws):.3f} (true {TRUTH[name]}, R-hat {r_hat:.3f})")
    plot(posterior, sizes, output)
    print(f"The posterior is drawn in {output}.")


if __name__ == "__main__":
    main()
