"""Real opencode, whose system prompt holds the date, in a session that passes midnight.

Started by stack.py, for scripts/midnight.py. A move to another time zone stands in for
midnight. One `stable-tools run` covers both turns, as it would an open session.
"""

import dataclasses
import json
import re
import shlex
import sys
from pathlib import Path

from tests.live.routes import written
from tests.live.session import HOSTS, lead_hosts_to_loopback, take_turn
from tests.support.model import Model, replies_since
from tests.support.processes import BIN
from tests.support.provider import Provider, certificate

# These are 24 hours apart, and their signs are reversed, as in POSIX.
TODAY, TOMORROW = "Etc/GMT+12", "Etc/GMT-12"
# Each turn's time zone, and the commands that the model runs in it.
TURNS = [
    (TODAY, ["echo hello", "seq 1000 2500", "seq 3000 4500", "seq 5000 6500"]),
    (TOMORROW, ["seq 7000 8500", "echo again"]),
]
REQUESTS = sum(len(commands) + 1 for _, commands in TURNS)
MODEL = "deepseek-flash"


def decide(request):
    turn, replies = replies_since(request, re.compile(r"\[\[turn (\d+)\]\]"))
    _, commands = TURNS[int(turn)]
    return [("bash", {"command": each}) for each in commands[replies : replies + 1]]


def shell_script(opencode):
    lines = []
    for turn, (zone, _) in enumerate(TURNS):
        words = ["env", f"TZ={zone}", opencode, "run", "--model", f"deepseek/{MODEL}"]
        words += ["--continue"] if turn else []
        lines.append(shlex.join([*words, f"Go on. [[turn {turn}]]"]))
    return " && ".join(lines)


def main(home, opencode, addon):
    home = Path(home)
    lead_hosts_to_loopback(home)
    client_home = home / "client"
    settings = {"provider": {"deepseek": {"models": {MODEL: {}}}}}
    written(client_home / "project" / "opencode.json", json.dumps(settings))
    variables = {
        "DEEPSEEK_API_KEY": "sk-dummy-0123456789",
        "OPENCODE_DISABLE_MODELS_FETCH": "1",
        "OPENCODE_DISABLE_AUTOUPDATE": "1",
    }
    tls, provider_ca = certificate(home / "provider", HOSTS)
    command = [BIN / "stable-tools", "run"]
    command += ["--set", f"ssl_verify_upstream_trusted_ca={provider_ca}"]
    command += ["--set", f"stable_tools={str(addon).lower()}"]
    command += ["--", "sh", "-c", shell_script(opencode)]
    model = Model(decide)
    last_body = b""

    def answer(body):
        nonlocal last_body
        last_body = body
        return model(body)

    with Provider(answer, tls, 443):
        done = take_turn(command, variables, client_home)
    outcome = {
        "served": [dataclasses.asdict(each) for each in model.served],
        "refused": model.refused,
        "last_date": re.findall(r"Today's date: [\w ]+", last_body.decode())[-1],
        "output": done.stderr,
    }
    written(home / "outcome.json", json.dumps(outcome))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
