"""Thompson sampling against simulated readers: python specs/thompson.py"""

from pathlib import Path

import numpy as np

import bayesc

TRUE_RATES = {"plain": 0.04, "question": 0.05, "urgent": 0.09}

rng = np.random.default_rng(1)
headlines = sorted(TRUE_RATES)  # the order of the levels
post = bayesc.load(Path(__file__).with_suffix(".bayes")).start({"headline": headlines})

for _ in range(5000):
    headline = headlines[post.sample(1, rng)["rate"].argmax()]
    post = post.update({"headline": headline, "clicked": rng.random() < TRUE_RATES[headline]})

print(post.summary())
