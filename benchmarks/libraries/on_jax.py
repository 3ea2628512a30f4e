"""The same jobs in NumPyro and plain JAX, each compiled whole."""

import inputs
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import lax
from jax.experimental.ode import odeint
from jax.scipy.linalg import solve_triangular
from numpyro.infer.hmc import hmc

jax.config.update("jax_cpu_enable_async_dispatch", False)
numpyro.enable_validation(False)

ONE = np.log(np.expm1(1.0))  # softplus(ONE) == 1
JITTER = 1e-6


def _call(function, *arrays):
    jax.config.update("jax_enable_x64", any(a.dtype == np.float64 for a in arrays))
    compiled, arrays = jax.jit(function), [jnp.asarray(a) for a in arrays]
    return lambda: compiled(*arrays).block_until_ready()


def _close_to(draws, mean, deviation):
    centred = abs(draws.mean(0) - mean) < 0.5 * deviation
    spread = abs(draws.std(0) - deviation) < 0.35 * deviation
    return jnp.concatenate([centred, spread]).astype(jnp.float32)


def _chain(log_prob, algorithm, start, key, steps, **options):
    begin, advance = hmc(lambda position: -log_prob(position), algo=algorithm)
    state = begin(start, 0, adapt_step_size=False, adapt_mass_matrix=False, rng_key=key, **options)

    def step(state, _):
        state = advance(state)
        return state, state.z

    return lax.scan(step, state, length=steps)[1]


def _lbfgs(function, start, max_iterations, tolerance, pairs=10):
    """L-BFGS with a bisecting Wolfe line search, keeping as many pairs as TensorFlow Probability."""
    evaluate = jax.value_and_grad(function)

    def direction(grad, s, y, rho, scale):
        def backward(q, pair):
            s, y, rho = pair
            alpha = rho * (s @ q)
            return q - alpha * y, alpha

        def forward(r, pair):
            s, y, rho, alpha = pair
            return r + s * (alpha - rho * (y @ r)), None

        q, alphas = lax.scan(backward, grad, (s, y, rho), reverse=True)
        return -lax.scan(forward, scale * q, (s, y, rho, alphas))[0]

    def search(x, value, grad, d):
        def too_far(t, new_value):
            return new_value > value + 0.1 * t * (grad @ d)

        def unsettled(trial):
            tries, _, _, t, new_value, new_grad = trial
            return (tries < 50) & (too_far(t, new_value) | (new_grad @ d < 0.9 * (grad @ d)))

        def bisect(trial):
            tries, low, high, t, new_value, _ = trial
            far = too_far(t, new_value)
            low, high = jnp.where(far, low, t), jnp.where(far, t, high)
            t = jnp.where(jnp.isinf(high), 2 * low, (low + high) / 2)
            return tries + 1, low, high, t, *evaluate(x + t * d)

        return lax.while_loop(unsettled, bisect, (0, 0.0, jnp.inf, 1.0, *evaluate(x + d)))[3:]

    def iterate(state):
        count, x, value, grad, history, scale = state
        d = direction(grad, *history, scale)
        t, value, new_grad = search(x, value, grad, d)
        s, y = t * d, new_grad - grad
        history = [jnp.concatenate([old[1:], new[None]]) for old, new in zip(history, (s, y, 1 / (s @ y)))]
        return count + 1, x + s, value, new_grad, history, (s @ y) / (y @ y)

    def unfinished(state):
        return (state[0] < max_iterations) & (abs(state[3]).max() > tolerance)

    history = [jnp.zeros((pairs, len(start))), jnp.zeros((pairs, len(start))), jnp.zeros(pairs)]
    return lax.while_loop(unfinished, iterate, (0, start, *evaluate(start), history, 1.0))[1]


def _loss_and_gradient_norms(loss_of, parameters, *batch):
    def step(*arrays):
        loss, grads = jax.value_and_grad(loss_of)(arrays[: len(parameters)], *arrays[len(parameters) :])
        return jnp.stack([loss, *(jnp.sqrt((g * g).sum()) for g in grads)])

    return _call(step, *parameters, *batch)


def _matern52(a, b, lengthscales, variance):
    a, b = a / lengthscales, b / lengthscales
    squared = (a * a).sum(1)[:, None] + (b * b).sum(1) - 2 * a @ b.T
    r = jnp.sqrt(5 * jnp.maximum(squared, 1e-36))
    return variance * (1 + r + r * r / 3) * jnp.exp(-r)


def hmc_logistic():
    truth = inputs.logistic_posterior()

    def sample(x, y, key):
        def log_prob(w):
            return dist.Normal(0.0, 1.0).log_prob(w).sum() + dist.Bernoulli(logits=x @ w).log_prob(y).sum()

        options = {
            "step_size": inputs.HMC_STEP_SIZE,
            "num_steps": inputs.HMC_LEAPFROGS,
            "trajectory_length": None,
        }
        draws = _chain(log_prob, "HMC", jnp.zeros(10), key, inputs.HMC_STEPS, **options)
        return _close_to(draws[inputs.HMC_BURN_IN :], *truth)

    return _call(sample, *inputs.logistic_data(), np.uint32([1, 2]))


def nuts_eight_schools():
    truth = inputs.schools_posterior()

    def log_prob(position):
        mu, log_tau, z = position[0], position[1], position[2:]
        prior = dist.Normal(0.0, 10.0).log_prob(mu) + dist.Normal(1.0, 1.0).log_prob(log_tau)
        seen = dist.Normal(mu + jnp.exp(log_tau) * z, inputs.ERRORS)
        return prior + (dist.Normal(0.0, 1.0).log_prob(z) + seen.log_prob(inputs.EFFECTS)).sum()

    def chain(key):
        return _chain(
            log_prob, "NUTS", jnp.zeros(10), key, inputs.NUTS_STEPS, step_size=inputs.NUTS_STEP_SIZE
        )

    def sample(key):
        draws = lax.map(chain, jax.random.split(key, inputs.NUTS_CHAINS))
        return _close_to(draws[:, inputs.NUTS_BURN_IN :, :2].reshape(-1, 2), *truth)

    return _call(sample, np.uint32([1, 2]))


def lbfgs_rosenbrock():
    def rosenbrock(p):
        return (100 * (p[1:] - p[:-1] ** 2) ** 2 + (1 - p[:-1]) ** 2).sum()

    return _call(lambda start: _lbfgs(rosenbrock, start, max_iterations=300, tolerance=1e-8), np.zeros(20))


def dormand_prince():
    def slope(y, _):
        return jnp.stack([1.5 * y[0] - y[0] * y[1], y[0] * y[1] - 3 * y[1]])

    def solve(start):
        return odeint(slope, start, inputs.ODE_TIMES, rtol=1e-7, atol=1e-9)[1:]

    return _call(solve, np.array([2.0, 1.0]))


def kalman_gradient():
    def log_likelihood(noise, series):
        transition = jnp.array([[1.0, 1.0], [0.0, 1.0]])

        def step(belief, seen):
            mean, covariance = belief
            surprise, variance = seen - mean[0], covariance[0, 0] + 0.25
            gain = covariance[:, 0] / variance
            mean, covariance = mean + gain * surprise, covariance - jnp.outer(gain, covariance[0])
            belief = transition @ mean, transition @ covariance @ transition.T + jnp.diag(noise**2)
            return belief, -0.5 * (surprise**2 / variance + jnp.log(2 * jnp.pi * variance))

        return lax.scan(step, (jnp.zeros(2), jnp.eye(2)), series[:, 0])[1].sum()

    def gradient(noise, series):
        value, slope = jax.value_and_grad(log_likelihood)(noise, series)
        return jnp.concatenate([value[None], slope])

    return _call(gradient, np.float32([0.5, 0.1]), inputs.random_walk())


def gpr_gradient():
    def loss(parameters, x, y):
        lengthscales, variance, noise = map(jax.nn.softplus, parameters)
        covariance = _matern52(x, x, lengthscales, variance) + noise * jnp.eye(len(x))
        factor = lax.linalg.cholesky(covariance, symmetrize_input=False)
        white = solve_triangular(factor, y, lower=True)
        return 0.5 * ((white**2).sum() + len(x) * np.log(2 * np.pi)) + jnp.log(jnp.diag(factor)).sum()

    return _loss_and_gradient_norms(loss, (np.full(3, ONE), ONE, ONE), *inputs.regression_data(200))


def svgp_gradient():
    def loss(parameters, x, y):
        lengthscales, variance, noise = map(jax.nn.softplus, parameters[:3])
        z, mean, root = parameters[3], parameters[4], jnp.tril(parameters[5])
        covariance = _matern52(z, z, lengthscales, variance) + JITTER * jnp.eye(len(z))
        factor = lax.linalg.cholesky(covariance, symmetrize_input=False)
        a = solve_triangular(factor, _matern52(z, x, lengthscales, variance), lower=True)
        spread = variance - (a**2).sum(0) + ((root.T @ a) ** 2).sum(0)
        misfit = ((y - a.T @ mean)[:, 0] ** 2 + spread) / noise + jnp.log(2 * np.pi * noise)
        divergence = (mean**2).sum() + (root**2).sum() - len(z) - jnp.log(jnp.diag(root) ** 2).sum()
        return 0.5 * (misfit.sum() + divergence)

    parameters = np.full(3, ONE), ONE, ONE, *inputs.inducing_state()
    return _loss_and_gradient_norms(loss, parameters, *inputs.regression_data(256))
