"""Runs random functions under `eqsat.tensorflow.jit` and `tf.function`, and compares them.

python -m benchmarks.jit.agreement [--examples N] [--seed N] [--shrink]
"""

import argparse
import logging
import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
from hypothesis import Phase
from tqdm import tqdm

from tests.tensorflow.functions import compare

logging.getLogger("tensorflow").setLevel("ERROR")
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--examples", type=int, default=1000)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--shrink", action="store_true", help="shrink a function that disagrees")
options = parser.parse_args()
phases = [Phase.generate] + [Phase.shrink] * options.shrink
with tqdm(total=options.examples, mininterval=10) as bar:
    count = compare(options.examples, options.seed, phases, lambda done: bar.update(done - bar.n))
print(f"{count:,} different functions agree")
