#!/usr/bin/env python3
"""Times commands in turn, and prints each one's median against the last one's.

    in_turns.py ROUNDS COMMAND...

hyperfine finishes one command before it starts the next, so on a machine whose speed drifts, its
ratios drift too.
"""
import shlex
import statistics
import subprocess
import sys
import time


def seconds(words: list[str]) -> float:
    """How long one run takes. Exit status 1 is a finding, not a failure."""
    start = time.perf_counter()
    status = subprocess.call(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    if status not in (0, 1):
        sys.exit(f"{words[0]} ended with status {status}")
    return time.perf_counter() - start


def main(rounds: int, commands: list[str]) -> None:
    each = [shlex.split(command) for command in commands]
    times = [[seconds(words) for words in each] for _ in range(rounds)]
    medians = [statistics.median(own) for own in zip(*times)]
    for command, median in zip(commands, medians):
        print(f"{median * 1000:8.1f} ms  {median / medians[-1]:.2f}  {command[:60]}")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(int(sys.argv[1]), sys.argv[2:])
