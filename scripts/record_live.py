"""Runs a real agent against the scripted provider, and writes a scrubbed recording.

To follow a new release, change its version in tests/live/stack.py first.
"""

import argparse
import tempfile
from pathlib import Path

from mitm_stable_tools.cli.scrub.command import scrub
from tests.live.routes import ROUTES
from tests.live.scenarios import SCENARIOS
from tests.live.stack import run_session


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("route", choices=ROUTES)
    parser.add_argument("scenario", choices=SCENARIOS)
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        run_session(arguments.route, arguments.scenario, record=Path(folder, "raw"))
        scrub([str(Path(folder, "raw")), str(arguments.output)])


if __name__ == "__main__":
    main()
