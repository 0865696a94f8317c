"""What people do with real Claude Code in a day, and where their keys then go.

Started by stack.py, in namespaces where each provider's host name leads to loopback.
"""

import base64
import json
import subprocess
import sys
import time
from pathlib import Path

from tests.live.agents import claude_program
from tests.live.routes import DEEPSEEK, PRO, TRANSLATOR, TRANSLATOR_PORT, ZAI, written
from tests.live.session import HOSTS, lead_hosts_to_loopback
from tests.support.dialects import Messages
from tests.support.model import tool_names
from tests.support.processes import wait_for
from tests.support.provider import Answer, Provider, certificate
from tests.support.user import User, printed_block
from tests.support.wire import WRAPPER

URLS = {
    "deepseek": f"{DEEPSEEK}/anthropic",
    "zai": f"{ZAI}/api/anthropic",
    "gateway": "https://gateway.test/llm",
    "translator": TRANSLATOR,
}
_OPEN_SESSION = "-p --verbose --input-format stream-json --output-format stream-json"
_HELD_BACK = "until [ -e $HOME/go ]; do sleep 0.2; done"


class Day:
    def __init__(self, home):
        hosts = [*HOSTS, "gateway.test"]
        lead_hosts_to_loopback(home, hosts)
        tls, ca = certificate(home / "provider", hosts)
        self.seen = []  # each request's key, its URL, and whether it went through us
        self._provider("https", tls, 443)
        self._provider("http", None, TRANSLATOR_PORT)

        (home / "client").mkdir()
        self.user = User(home / "client")
        self.user.env |= {
            "NODE_EXTRA_CA_CERTS": str(ca),
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_TMPDIR": str(home),
            "ANTHROPIC_MODEL": PRO,
        }
        trusted = {str(self.user.project): {"hasTrustDialogAccepted": True}}
        state = {"hasCompletedOnboarding": True, "projects": trusted}
        self.user.write(".claude.json", json.dumps(state))

    def _provider(self, scheme, tls, port):
        def answer(body):
            headers = provider.last_headers
            assert "proxy-authorization" not in headers
            if tools := tool_names({"system": "", "tools": [], **json.loads(body)}):
                path = provider.last_path.partition("/v1/")[0]
                url = f"{scheme}://{headers['host']}{path}"
                key = headers["authorization"].removeprefix("Bearer ")
                self.seen.append([key, url, WRAPPER in tools])
            return Answer(Messages.reply())

        provider = Provider(answer, tls, port)

    def use(self, name, hooks=None, **more):
        """Replaces the settings file in one step, as cc-switch does."""
        account = {"ANTHROPIC_BASE_URL": URLS[name], "ANTHROPIC_AUTH_TOKEN": name}
        settings = json.dumps({"env": account | more, "hooks": hooks or {}})
        new = self.user.write(".claude/new", settings)
        new.replace(new.with_name("settings.json"))

    def say_until(self, claude, expected):
        """Claude Code takes a moment to notice that its settings have changed."""
        message = {"type": "user", "message": {"role": "user", "content": "Hello."}}
        for _ in range(20):
            print(json.dumps(message), file=claude.stdin, flush=True)
            assert any(json.loads(line)["type"] == "result" for line in claude.stdout)
            if self.seen and expected(*self.seen[-1]):
                return
            time.sleep(2)
        raise AssertionError(self.seen)

    def switch(self):
        self.use("deepseek")
        with self.user.launch(claude_program(), *_OPEN_SESSION.split()) as claude:
            for name in URLS:
                self.use(name)
                self.say_until(claude, lambda key, *_, name=name: key == name)
            return claude.communicate()[1]

    def background(self):
        """A hook holds the prompt back until `run` has returned."""
        hook = {"type": "command", "command": _HELD_BACK}
        self.use("deepseek", {"UserPromptSubmit": [{"hooks": [hook]}]})
        said = self.user.run(claude_program(), "--bg", "Hello.").stderr
        assert not self.seen
        self.user.write("go", "")
        wait_for(lambda: self.seen, 120)
        self._without_us("daemon", "stop", "--any")
        return said

    def earlier_supervisor(self, by_run):
        self.use("deepseek")
        if by_run:
            self.user.run(claude_program(), "--bg", "First.")
        else:
            self._without_us("--bg", "First.")
        wait_for(lambda: self.seen, 120)
        said = self.user.run(claude_program(), "--bg", "Second.").stderr
        wait_for(lambda: self.seen[1:], 120)
        self._without_us("daemon", "stop", "--any")
        return said

    def _without_us(self, *arguments):
        command = [claude_program(), *arguments]
        where = {"env": self.user.env, "cwd": self.user.project}
        subprocess.run(command, stdin=subprocess.DEVNULL, check=True, **where)

    def editor(self):
        """Claude Code has only the block that `serve` prints, until it is taken out."""
        with self.user.serve() as proxy:
            block = printed_block(proxy)
            self.use("deepseek", **block)
            own_ca = self.user.env.pop("NODE_EXTRA_CA_CERTS")
            with subprocess.Popen(
                [claude_program(), *_OPEN_SESSION.split()],
                env=self.user.env,
                cwd=self.user.project,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            ) as claude:
                self.say_until(claude, lambda *_: True)
                emptied = dict.fromkeys(block, "") | {"NODE_EXTRA_CA_CERTS": own_ca}
                self.use("deepseek", **emptied)
                self.say_until(claude, lambda _key, _url, through_us: not through_us)
        return proxy.log

    def password(self):
        """Claude Code has the block that a reverse `serve` with a password prints."""
        with self.user.serve(DEEPSEEK, "--set", "proxyauth=team:sesame") as proxy:
            text = json.dumps(printed_block(proxy))
            credentials = base64.b64encode(b"team:sesame").decode()
            self.use("deepseek", **json.loads(text.replace("CREDENTIALS", credentials)))
            self._without_us("-p", "Hello.")
        return proxy.log

    def own_variables(self, **variables):
        self.use("translator", **variables)
        return self.user.run(claude_program(), "-p", "Hello.").stderr


def main(habit, home, **options):
    day = Day(Path(home))
    said = getattr(day, habit)(**options)
    wait_for(lambda: not day.user.processes(), 60)
    written(Path(home, "outcome.json"), json.dumps({"seen": day.seen, "said": said}))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
