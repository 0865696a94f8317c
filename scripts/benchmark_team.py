"""The benchmark's team: 50 keys and 200 streams at once, against a single user.

Each key has a conversation of about 0.5 MB and three subagents, all on one of the three
wires. Each of those loads a tool and calls it until it is done, and then another takes
its place. A reply is a wrapper call that streams for ten seconds.
"""

import contextlib
import json
import random
import statistics
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import psutil

from scripts import workloads
from scripts.proxies import both_proxies, connect, heading, row, send
from tests.support import dialects
from tests.support.provider import Answer, Provider
from tests.support.wire import WRAPPER, wrap

KEYS = 50
SUBAGENTS = 3
MAIN_STEPS = range(workloads.steps_in(400_000), workloads.steps_in(600_000))
SUBAGENT_STEPS = range(1, 20)
REPLY_SECONDS = 10
# A user who is alone would take too long to time at that pace.
LONE_REPLY_SECONDS = 0.1
LONE_SECONDS = 6
BARE_SECONDS = 60
MEMORY_READINGS = 5
_CALL = ("c", WRAPPER, wrap("Cron", {"title": "word " * 40}))
_ALONE = "I work alone."
# A load that we have announced is text, in which these quotes would be escaped.
_LISTED = b'"name":"Cron","description"'
_LISTED_HEADER = "x-loaded-tool-listed"


def provide(pipe):
    def answer(body):
        dialect = dialects.Chat
        if b'"instructions"' in body:
            dialect = dialects.Responses
        elif b'"input_schema"' in body:
            dialect = dialects.Messages
        prompt = len(body) // 4
        events = dialect.reply(_CALL, prompt=prompt, cached=prompt)
        seconds = LONE_REPLY_SECONDS if _ALONE.encode() in body else REPLY_SECONDS
        listed = {_LISTED_HEADER: "true"} if _LISTED in body else {}
        return Answer(_spread(events, seconds), headers=listed)

    with Provider(answer) as provider:
        pipe.send(provider.url)
        pipe.recv()


def _spread(events, seconds):
    for event in events:
        yield event
        time.sleep(seconds / len(events))


@dataclass
class Load:
    """The traffic through one proxy, and what its clients saw."""

    proxy: object
    over: threading.Event = field(default_factory=threading.Event)
    conversations: set = field(default_factory=set)
    unwrapped_catalogs: set = field(default_factory=set)  # of conversations
    waits: list = field(
        default_factory=list
    )  # for the head of a 0.5 MB request's reply
    stream_seconds: list = field(default_factory=list)

    def work(self, dialect, key, steps, task, delay):
        """One agent's conversations. The first is joined at a random step."""
        self.over.wait(delay)
        skipped = random.Random(delay).randrange(len(steps))
        with contextlib.closing(connect(self.proxy)) as connection:
            while not self.over.is_set():
                opening = f"{task} {uuid.uuid4().hex}"
                for place, step in enumerate([0, *steps[skipped:]]):
                    if self.over.is_set():
                        return
                    body = workloads.conversation(dialect, step, opening)
                    wait = self._ask(connection, (dialect.path, body, key), opening)
                    # The one after the first is all new, unlike a real one.
                    if steps is MAIN_STEPS and place > 1:
                        self.waits.append(wait * 1000)
                skipped = 0

    def _ask(self, connection, request, conversation):
        self.conversations.add(conversation)
        start = time.perf_counter()
        response = send(connection, *request)
        answered = time.perf_counter()
        [(_, name, arguments)] = dialects.dialect_of(request[0]).calls(response.read())
        assert name in ("Cron", WRAPPER) and json.loads(arguments)
        self.stream_seconds.append(time.perf_counter() - answered)
        if response.getheader(_LISTED_HEADER):
            self.unwrapped_catalogs.add(conversation)
        return answered - start

    @contextlib.contextmanager
    def running(self, agents):
        with ThreadPoolExecutor(len(agents)) as pool:
            futures = [pool.submit(self.work, *agent) for agent in agents]
            try:
                yield
            finally:
                self.over.set()
        for future in futures:
            future.result()


def team():
    agents = []
    delays = random.Random(0)
    for number in range(KEYS):
        dialect = dialects.WRAPPING[number % len(dialects.WRAPPING)]
        key = uuid.uuid4().hex
        for steps in [MAIN_STEPS, *[SUBAGENT_STEPS] * SUBAGENTS]:
            delay = delays.uniform(0, REPLY_SECONDS)
            agents.append((dialect, key, steps, "Task", delay))
    return agents


def alone(proxy):
    """The waits of one user with one stream, on each wire in turn."""
    waits = []
    for dialect in dialects.WRAPPING:
        load = Load(proxy)
        with load.running([(dialect, uuid.uuid4().hex, MAIN_STEPS, _ALONE, 0)]):
            time.sleep(LONE_SECONDS)
        waits += load.waits
    return waits


def times_row(label, bare_waits, addon_waits):
    """Gives the median time that the addon adds."""
    bare, addon = statistics.median(bare_waits), statistics.median(addon_waits)
    slowest = statistics.quantiles(addon_waits, n=20)[-1]
    times = (f"{each:.1f} ms" for each in (bare, addon, addon - bare, slowest))
    row(label, f"{len(addon_waits):,}", *times)
    return addon - bare


def measure(arguments):
    seconds = arguments.team_seconds
    with both_proxies(provide, arguments.script) as (bare, addon):
        lone_waits = alone(bare), alone(addon)
        without, with_addon = Load(bare), Load(addon)
        with without.running(team()):
            time.sleep(min(seconds, BARE_SECONDS))
        logged_before = len(addon.log)
        process = psutil.Process(addon.process.pid)
        process.cpu_percent()  # each later call tells of the time since the one before
        heading("Seconds", "Requests", "Addon's memory", "Its use of a core")
        with with_addon.running(team()):
            for reading in range(1, MEMORY_READINGS + 1):
                time.sleep(seconds / MEMORY_READINGS)
                row(
                    f"{seconds * reading / MEMORY_READINGS:.0f}",
                    f"{len(with_addon.stream_seconds):,}",
                    f"{addon.megabytes():.0f} MB",
                    f"{process.cpu_percent():.0f}%",
                )
        row("Peak", "", f"{addon.megabytes('VmHWM'):.0f} MB", "")
        addon.logged("new conversation", at_least=len(with_addon.conversations))
        taken_for_new = addon.log[logged_before:].count("new conversation")

    heading("0.5 MB request", "Timed", "Bare", "Addon", "Added", "Addon, 95th centile")
    added_alone = times_row("One user", *lone_waits)
    added = times_row(f"{KEYS} keys", without.waits, with_addon.waits)
    begun = len(with_addon.conversations)
    print(
        f"\nAdded time, against one user's: {added / added_alone:.2f}x",
        f"Streams at once, on average: {sum(with_addon.stream_seconds) / seconds:.0f}",
        f"Conversations: {begun:,}",
        f"Forgotten, so that the tools changed: {len(with_addon.unwrapped_catalogs)}",
        f"Forgotten, so that a request was judged new: {taken_for_new - begun}",
        sep="\n",
    )
