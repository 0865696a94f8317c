"""Someone who types `stable-tools`, with a home and perhaps a proxy of their own."""

import contextlib
import json
import re
import select
import socket
import socketserver
import subprocess
import sys
import threading

import psutil

from .processes import BIN, Server, free_port, wait_for

AGENT = [sys.executable, "-m", "tests.cli.agent"]
CHAT = "$OPENAI_BASE_URL/chat/completions"
DEEPSEEK = "https://api.deepseek.com/chat/completions"
GATEWAY = "https://gateway.invalid/chat/completions"
UNWRAPPED = "Cron\n"  # what the agent prints if it went through the addon


def python(code):
    return [sys.executable, "-c", code]


class User:
    def __init__(self, home):
        self.home = home
        self.project = home / "project"
        self.project.mkdir()
        self.env = {"HOME": str(home), "PATH": f"{home}:/usr/bin:/bin"}

    def launch(self, *arguments, **options):
        """Starts `stable-tools run`."""
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        return subprocess.Popen(
            [BIN / "stable-tools", "run", *map(str, arguments)],
            env=self.env,
            text=True,
            **{"cwd": self.project, "umask": 0o022} | streams | options,
        )

    def run(self, *arguments, stdin="", **options):
        process = self.launch(*arguments, **options)
        out, err = process.communicate(stdin, timeout=120)
        return subprocess.CompletedProcess(arguments, process.returncode, out, err)

    def serve(self, *arguments, port=None):
        port = port or free_port()
        command = [BIN / "stable-tools", "serve", *arguments, "-p", port]
        return Server(command, port, self.env, cwd=self.project)

    def write(self, name, text):
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return path

    def settings(self, name=".claude/settings.json", **variables):
        return self.write(name, json.dumps({"env": variables}))

    def program(self, name, code):
        """Puts a Python program on the PATH."""
        self.write(name, f"#!{sys.executable}\n{code}").chmod(0o700)

    def processes(self):
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get("HOME") == str(self.home):
                    found.append(process)
        return found


def printed_block(proxy):
    """The variables that `serve` printed for Claude Code's settings."""
    block = wait_for(lambda: re.search(r"(?ms)^  \{$.*?^  \}$", proxy.log))
    return json.loads(block[0])["env"]


def ask(agent, url):
    """The next line of an agent that takes its URLs from stdin."""
    print(url, file=agent.stdin, flush=True)
    return agent.stdout.readline()


class CompanyProxy(socketserver.ThreadingTCPServer):
    """Whatever host is asked for, it connects to one of two providers on loopback."""

    daemon_threads = True
    authorization = "Basic bWU6cEBzcw=="

    def __init__(self, secure, plain):
        self.secure, self.plain = secure, plain
        self.heads = []
        super().__init__(("127.0.0.1", 0), None)
        self.url = f"http://me:p%40ss@127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *args):
        self.shutdown()
        self.server_close()

    @property
    def targets(self):
        return {head.split()[1].decode() for head in self.heads}

    def finish_request(self, client, address):
        if not (head := client.recv(65536)):
            return
        self.heads.append(head)
        if self.authorization.encode() not in head:
            client.sendall(b"HTTP/1.1 407 Who are you\r\ncontent-length: 0\r\n\r\n")
            return
        is_tunnel = head.startswith(b"CONNECT")
        provider = self.secure if is_tunnel else self.plain
        with (
            socket.create_connection(provider.server_address) as server,
            contextlib.suppress(OSError),
        ):
            if is_tunnel:
                client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                server.sendall(head)
            while True:
                [source, *_] = select.select([client, server], [], [])[0]
                if not (data := source.recv(65536)):
                    return
                (server if source is client else client).sendall(data)
