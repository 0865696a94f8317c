"""Runs many days: python -m tests.simulation DAYS [FIRST_SEED]"""

import statistics
import sys
from collections import defaultdict

from .days import draw, shrunk
from .judge import costs, fault_of


def main(count, first=0):
    ratios = []
    faults = defaultdict(list)
    for seed in range(first, first + count):
        try:
            without, through_us = costs(draw(seed))
            ratios.append(through_us / without)
        except AssertionError as error:
            faults[str(error)].append(seed)

    print(f"{len(ratios)} of {count} days keep every promise")
    if ratios:
        dearer = sum(ratio > 1.1 for ratio in ratios)
        print(
            f"cost against no proxy: median {statistics.median(ratios):.2f}, "
            f"highest {max(ratios):.2f}; over 1.1 on {dearer} days"
        )
    for fault, seeds in faults.items():
        day = shrunk(draw(seeds[0]), lambda day, fault=fault: fault_of(day) == fault)
        print(f"{fault}: {len(seeds)} days, with seeds {seeds[:12]}\n  {day}")
    return 1 if faults else 0


sys.exit(main(*map(int, sys.argv[1:])))
