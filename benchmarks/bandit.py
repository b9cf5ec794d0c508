"""One `update` and one draw for each of 50 arms, against the same in bare NumPy. The goal is at most 4x.

python benchmarks/bandit.py
"""

import time

import numpy as np

import bayesc

ARMS, STEPS, REPEATS = [f"arm {i:02}" for i in range(50)], 20_000, 3


def bare_beta(rewards, rng):
    alpha, beta = np.ones(len(ARMS)), np.ones(len(ARMS))
    for reward in rewards:
        arm = rng.beta(alpha, beta).argmax()
        alpha[arm] += reward
        beta[arm] += 1 - reward


def bare_normal(rewards, rng):
    mean, precision = np.zeros(len(ARMS)), np.ones(len(ARMS))
    for reward in rewards:
        arm = rng.normal(mean, precision**-0.5).argmax()
        mean[arm] = (mean[arm] * precision[arm] + reward) / (precision[arm] + 1)
        precision[arm] += 1


def compiled(spec):
    model = bayesc.compile(spec)

    def loop(rewards, rng):
        post = model.start({"arm": ARMS})
        for reward in rewards:
            arm = post.sample(1, rng)["value"].argmax()
            post = post.update({"arm": ARMS[arm], "reward": reward})

    return loop


def microseconds(loop, rewards):
    start = time.process_time()
    loop(rewards, np.random.default_rng(0))
    return (time.process_time() - start) / len(rewards) * 1e6


def main():
    rng = np.random.default_rng(1)
    for title, spec, bare, rewards in [
        ("Beta-Bernoulli", "Beta(1, 1); reward ~ Bernoulli(value[arm])", bare_beta, rng.binomial(1, 0.1, STEPS)),
        ("Normal-Normal", "Normal(0, 1); reward ~ Normal(value[arm], 1)", bare_normal, rng.normal(size=STEPS)),
    ]:
        loops = (compiled(f"value[arm] ~ {spec}"), bare)
        ours, theirs = np.min([[microseconds(loop, rewards.tolist()) for loop in loops] for _ in range(REPEATS)], 0)
        print(f"{title:16} bayesc {ours:5.1f} µs a step, NumPy {theirs:5.1f} µs: {ours / theirs:.2f}x")


if __name__ == "__main__":
    main()
