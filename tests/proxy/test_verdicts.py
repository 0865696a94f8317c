"""Verdicts and savings as a user meets them: in the log, `status` and `why`."""

import json

from tests.support.caching import SYSTEM, TOOLS, PrefixCache, Talk
from tests.support.client import post
from tests.support.commands import run
from tests.support.dialects import Chat, Messages
from tests.support.provider import Answer
from tests.support.wire import (
    BASE,
    WRAPPER,
    calling,
    reply,
    request,
    result,
    search,
    system,
    tool,
    usage,
    user,
)


def answer_from_a_cache(provider):
    cache = PrefixCache(Chat)

    def answer(body):
        counted = cache.count(json.loads(body))
        return Answer(reply(counters=usage(counted.prompt, counted.cached)))

    provider.answer = answer


def command(name, tmp_path, *flags):
    return run(name, *flags, "--confdir", tmp_path / "confdir").stdout


def test_a_restart_adds_nothing_to_the_saving(start, provider, tmp_path):
    def saved_so_far(key, restart_at):
        answer_from_a_cache(provider)
        talk = Talk()
        proxy = start()
        for number in range(8):
            if number == restart_at:
                proxy.logged("stable-tools: [", number)
                proxy.stop()
                proxy = start()
            tools = TOOLS[: 2 - number % 2]
            post(proxy, request(talk.step(f"call_{number}").history, tools), key=key)
        proxy.stop()
        status = json.loads(command("status", tmp_path, "--json"))
        return status["saved_tokens"], status["misses_prevented"]

    saved, prevented = saved_so_far("one", restart_at=None)
    assert saved > 3000
    assert saved_so_far("two", restart_at=5) == (2 * saved, 2 * prevented)


def test_giving_way_is_said_once_even_if_the_counters_show_a_hit(
    start, provider, tmp_path
):
    spoiled = ("w", WRAPPER, "{no JSON")
    provider.answer = lambda _: Answer(reply(spoiled, counters=usage(1000, 1000)))
    proxy = start("--set", "stable_tools_hold_tools=false")
    history = [system(), user(), *search("s", "select:Cron")]
    tools = [*BASE, tool("Cron")]
    post(proxy, request(history[:2], BASE, "glm-5.3"))
    for number in range(4):
        proxy.logged("stable-tools: [", number + 1)
        post(proxy, request(history, tools, "glm-5.3"))
        history += [calling((f"c{number}", WRAPPER, {})), result(f"c{number}", "No.")]
    proxy.logged("stable-tools: [", 5)

    provider.answer = lambda _: Answer(reply(counters=usage(1000, 0)))
    history += search("t", "select:Task")
    post(proxy, request(history, [*tools, tool("Task")], "glm-5.3"))
    proxy.stop()

    for said in (proxy.log, command("why", tmp_path)):
        assert said.count("a wrapper call could not be read") == 1
        assert "failed twice in a row on glm-5.3" in said
        assert "each load costs a miss" in said
        assert "tool Task was added" in said
        assert "remedy" not in said


def test_held_lines_advice_and_headers_reach_the_user(start, provider, tmp_path):
    answer_from_a_cache(provider)
    proxy = start()
    talk = Talk()
    for minute in range(3):
        talk.history[0] = system(f"{SYSTEM}\nThe zebra clock says 09:0{minute}.")
        body = request(talk.step().history, TOOLS)
        post(proxy, body, headers={"x-session-id": "s"})

    provider.answer = lambda _: Answer([b"{}"], 500)
    for _ in range(2):
        post(proxy, request([user()], BASE, "deepseek-r1-distill-qwen-7b"))
    deferring = Messages.request(request([user()], BASE, "glm-5.3"))
    for sent, got in (("a,advanced-tool-use-1", "a"), ("advanced-tool-use-1", None)):
        post(proxy, deferring, Messages.path, headers={"anthropic-beta": sent})
        assert provider.last_headers.get("anthropic-beta") == got
    proxy.stop()

    assert proxy.log.count("gets no wrapper") == 1
    assert proxy.log.count("held line 3 of the system prompt") == 2
    assert json.loads(command("status", tmp_path, "--json"))["misses_prevented"] == 2
    why = command("why", tmp_path)
    assert "line 3 of the system prompt changed in 2 requests" in why
    stored = [path.read_bytes() for path in tmp_path.rglob("*sqlite3*")]
    assert b"zebra" not in b"".join(stored) + proxy.log.encode()
