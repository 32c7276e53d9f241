"""Schemathesis against a real installation's OpenAPI schema: no answer may be a 5xx or differ from the schema.

python -m benchmarks.api_fuzz [--seconds 240] [--seed 1]
"""

import argparse
import sys

from tests.live import Live
from tests.security.fuzzing import Fuzzer


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=240)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with Live() as hypha:
        fuzzer = Fuzzer(hypha)
        fuzzer.run(options.seed, rounds=100, examples=5, seconds=options.seconds)
        print(f"{fuzzer.statuses.total()} requests to {len(fuzzer.reached)} of {len(fuzzer.operations)} operations")
        print(f"statuses: {dict(sorted(fuzzer.statuses.items()))}; failures: {len(fuzzer.failures)}")
        for failure in fuzzer.failures.values():
            print(failure)
        if fuzzer.failures:
            print(hypha.output[-20_000:])
    return bool(fuzzer.failures)


if __name__ == "__main__":
    sys.exit(main())
