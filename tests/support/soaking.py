"""How hard the tests of faults try: briefly and from a fixed seed, but under `./dev soak`."""

import os
import random

SECONDS = int(os.environ.get("WEFT_SOAK_SECONDS", 0))
SEED = int(os.environ.get("WEFT_SEED", 1))


def some(cases, count):
    """All of them in a soak, and otherwise one from each of so many even parts."""
    cases, chance = list(cases), random.Random(SEED)
    if SECONDS or len(cases) <= count:
        return cases
    return [chance.choice(cases[len(cases) * part // count:len(cases) * (part + 1) // count])
            for part in range(count)]
