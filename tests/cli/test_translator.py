"""`replay --check --provider-port`, through translators with one habit each."""

import html
import json
import re
import socket
import uuid

import pytest

from tests.cli.translating import (
    LONG_NAME,
    ask,
    from_chat_to,
    relay,
    session_in,
)
from tests.support import dialects
from tests.support.commands import run
from tests.support.processes import ROOT, free_port
from tests.support.provider import Answer
from tests.support.wire import WRAPPER, reply, text_of, user

ALONE = ("--set", "stable_tools=false")


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    return session_in(tmp_path_factory.mktemp("session"))


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def check(provider, port):
    def check(answer, *arguments):
        provider.answer = answer
        flags = ["--check", "--to", provider.url, "--provider-port", port]
        return run("replay", *flags, *arguments, env={"STABLE_TOOLS_API_KEY": None})

    return check


def each(role, change):
    """A habit that gives each message of a role new content."""

    def habit(body):
        for message in body["messages"]:
            if message["role"] == role and isinstance(message["content"], str):
                message["content"] = change(message["content"])

    return habit


def in_read(change):
    def habit(body):
        functions = [tool["function"] for tool in body["tools"]]
        change(next(each for each in functions if each["name"] == "Read"))

    return habit


def in_schema(change):
    return in_read(lambda function: change(function["parameters"]))


def as_text(change):
    """A habit that changes the JSON of a request, or of a reply's events."""

    def habit(value):
        changed = json.loads(change(json.dumps(value)))
        value.clear()
        (value.update if isinstance(value, dict) else value.extend)(changed)

    return habit


def replacing(old, new):
    return as_text(lambda text: re.sub(old, new, text))


def keeping(keep):
    def habit(body):
        body["messages"] = list(filter(keep, body["messages"]))

    return habit


def hoists(body):
    first, *rest = body["messages"]
    first["content"] += "".join(
        f"\n{each['content']}" for each in rest if each["role"] == "system"
    )
    body["messages"] = [first, *(each for each in rest if each["role"] != "system")]


def swaps_results(body):
    results = [each for each in body["messages"] if each["role"] == "tool"][:2]
    for message, other in zip(results, [dict(r) for r in results][::-1], strict=True):
        message["content"] = other["content"]


def rotates_tools(body):
    turn = len(body["messages"]) % len(body["tools"])
    body["tools"] = body["tools"][turn:] + body["tools"][:turn]


def drops_old_reasoning(body):
    for message in [each for each in body["messages"] if "tool_calls" in each][:-1]:
        del message["reasoning_content"]


def drops_images(body):
    for message in body["messages"]:
        message["content"] = text_of(message["content"])


def blanks_results_and_adds_words(body):
    each("tool", lambda text: "" if text == "ok" else text)(body)
    each("system", lambda text: f"{text}\nLook at each token.")(body)


LOSSY = {
    "drops a tool": (lambda body: body["tools"].pop(0), r"1 tool did not.*\n +- Bash"),
    "drops all tools": (lambda body: body.pop("tools"), "tools did not arrive"),
    "forbids tools": (lambda body: body.update(tool_choice="none"), "tool_choice"),
    "cuts a description": (
        in_read(lambda function: function.update(description="Reads a file.")),
        r"description of tool Read.*\n +- It gives every line",
    ),
    "drops a schema": (in_read(lambda f: f.pop("parameters")), "schema of tool Read"),
    "drops a parameter": (
        in_schema(lambda schema: schema["properties"].pop("mode")),
        "- properties.mode",
    ),
    "drops required": (in_schema(lambda s: s.update(required=[])), "- required"),
    "drops definitions": (in_schema(lambda s: s.pop("$defs")), "properties.mode.enum"),
    "drops a value": (replacing(', "bytes"', ""), "properties.mode.enum"),
    "changes a limit": (replacing('"minLength": 1', '"minLength": 9'), "minLength: 9"),
    "drops the system prompt": (
        lambda body: body["messages"].pop(0),
        r"the system prompt did not arrive whole\n +- You are an agent",
    ),
    "cuts the system prompt": (each("system", lambda t: t[:500]), "system prompt did"),
    "drops later system messages": (
        keeping(lambda message: message["content"] != "Plan mode is on."),
        r"message 6 \(system\).*\n +- Plan mode is on",
    ),
    "drops a reply": (keeping(lambda m: m["content"] != "Done."), "- Done."),
    "drops a repeated text": (
        replacing(r'\{"type": "text", "text": "Tidy"\}, ', ""),
        "flow 6: the content of .*\n +- Tidy",
    ),
    "drops an image": (drops_images, "flow 6: an image"),
    "drops calls": (keeping(lambda m: "tool_calls" not in m), "the call of Read in"),
    "changes a call": (replacing("b.py", "c.py"), r"- Read .*b.py.*\n +\+ Read .*c.py"),
    "drops results": (keeping(lambda m: m["role"] != "tool"), "result of Read in"),
    "unpairs results": (
        replacing('"tool_call_id": "', r"\g<0>x"),
        "as the answer to its call",
    ),
    "swaps results": (swaps_results, "the result of Read in message 4"),
    "blanks a short result": (blanks_results_and_adds_words, "Read in message 5"),
    "drops a repeated line": (
        each("tool", lambda text: text.removesuffix("\nrake()")),
        r"- rake\(\)",
    ),
    "drops indentation": (each("tool", lambda t: t.replace("    ", "")), "return"),
    "garbles unicode": (
        each("tool", lambda text: text.encode().decode("latin-1")),
        "caf\u00c3",
    ),
    "stamps": (
        each("system", lambda text: f"{uuid.uuid4()}\n{text}"),
        r"flows 2, 3, 5, 6: .* the system prompt changed.*\n +- .*-.*\n +\+ ",
    ),
    "stamps the user's id": (
        lambda body: body.update(user_id=str(uuid.uuid4())),
        r"\+ user_id",
    ),
    "rotates the tools": (rotates_tools, "the tools changed"),
    "hoists": (hoists, r"flow 2: .* the system prompt changed.*\n +\+ Plan mode"),
    "ends with a reminder": (
        lambda body: body["messages"].append(user("Be careful.")),
        "- Be careful",
    ),
    "drops only old reasoning": (drops_old_reasoning, "- First this"),
    "sends nonsense": (lambda body: body.update(messages=7), "could not read it"),
}


@pytest.mark.parametrize("name", LOSSY)
def test_a_fault_in_the_request_fails_and_is_shown(check, port, session, name):
    habit, shown = LOSSY[name]
    done = check(relay(port, habit), session, *ALONE)
    assert done.exit_code == 1
    assert re.search(shown, done.stdout), done.output


def dropping(pattern):
    def habit(events):
        events[:] = [e for e in events if not re.search(pattern, json.dumps(e))]

    return habit


GARBLING = {
    "renames": (replacing('"Read"', '"Read_0"'), r"- Read .*\n +\+ Read_0"),
    "breaks arguments": (replacing('"arguments": "', r"\g<0>}"), "not a JSON object"),
    "changes arguments": (replacing("b.py", "c.py"), "their arguments differ"),
    "drops a call": (dropping(r'"index": 1'), r"- Read .*b\.py"),
    "merges calls": (replacing('"index": 1', '"index": 0'), "other calls"),
    "repeats an id": (replacing('"id": "b"', '"id": "a"'), "no id of their own"),
    "drops the text": (dropping("Done"), "flows 5, 6: the reply's text"),
    "never finishes": (
        replacing('"finish_reason": "tool_calls"', '"finish_reason": "length"'),
        "cut short",
    ),
}


@pytest.mark.parametrize("name", GARBLING)
def test_a_fault_in_the_reply_fails_and_is_shown(check, port, session, name):
    habit, shown = GARBLING[name]
    done = check(relay(port, on_reply=habit), session)
    assert done.exit_code == 1
    assert re.search(shown, done.stdout), done.output


@pytest.mark.parametrize(
    "place", ["function_call_arguments.delta", "output_item.done", "completed"]
)
def test_each_place_of_a_responses_call_is_checked(check, port, tmp_path, place):
    def garbles(events):
        for event in events:
            if event["type"] == f"response.{place}":
                replacing("b.py", "c.py")(event)

    answer = relay(port, on_reply=garbles, path=dialects.Responses.path)
    done = check(answer, session_in(tmp_path, dialects.Responses))
    assert (done.exit_code, "their arguments differ" in done.stdout) == (1, True)


def test_a_document_in_place_of_a_stream_fails(check, port, session):
    done = check(relay(port, lambda body: body.pop("stream")), session)
    assert (done.exit_code, "asked for a stream" in done.stdout) == (1, True)


def merges_the_system_prompt_into_the_question(body):
    first, question, *rest = body["messages"]
    body["messages"] = [user(first["content"] + text_of(question["content"])), *rest]


def moves_results_into_messages(body):
    for message in list(body["messages"]):
        if message["role"] == "tool":
            at = body["messages"].index(message)
            body["messages"].insert(at + 1, user(message["content"]))
            message["content"] = "See below."


def makes_strict(schema):
    mode = {"anyOf": [schema.pop("$defs")["mode"], {"type": "null"}]}
    schema["properties"]["mode"] = mode
    schema["required"].append("mode")


def makes_ids_anew(body):
    replacing(r'(id": ")(\w")', rf"\1x{uuid.uuid4().hex}\2")(body)


def drops_the_placeholder(body):
    body["tools"] = [each for each in body["tools"] if "Placeholder" not in str(each)]


def sorts_keys(body):
    as_text(lambda text: json.dumps(json.loads(text), sort_keys=True))(body)


HONEST = {
    "passes all on": (None, None, ""),
    "sorts keys": (sorts_keys, None, ""),
    "adds to the prompt": (each("system", lambda t: f"Hi. {t} Bye."), None, ""),
    "runs parts together": (merges_the_system_prompt_into_the_question, None, ""),
    "wraps in JSON": (each("tool", lambda t: json.dumps([{"text": t}])), None, ""),
    "wraps in XML": (each("tool", lambda t: f"<r>{html.escape(t)}</r>"), None, ""),
    "moves results": (moves_results_into_messages, None, ""),
    "respells numbers": (replacing(r"2\.0", "2"), replacing(r"2\.0", "2"), ""),
    "makes schemas strict": (in_schema(makes_strict), None, ""),
    "drops the placeholder": (drops_the_placeholder, None, ""),
    "gives replies other ids": (None, replacing('"id": "', r"\g<0>toolu_"), ""),
    "makes ids anew": (makes_ids_anew, None, "call ids change"),
    "shortens a name": (
        replacing(LONG_NAME, "short"),
        replacing('"short"', f'"{LONG_NAME}"'),
        "a tool was renamed",
    ),
    "cleans schemas": (in_schema(lambda s: s.pop("$schema")), None, "lost keywords"),
    "drops reasoning": (replacing("First this.", ""), None, "not passed back"),
    "hides reasoning": (None, dropping("reasoning"), "reasoning did not reach"),
    "ends with stop": (None, replacing(': "tool_calls"', ': "stop"'), "had none"),
    "drops counters": (None, replacing("usage", "x"), "counters did not reach"),
    "recounts": (None, replacing('"prompt_tokens": ', r"\g<0>1"), "were changed"),
}


@pytest.mark.parametrize("flags", [(), ALONE], ids=["with us", "alone"])
@pytest.mark.parametrize("name", HONEST)
def test_an_honest_translator_passes(check, port, session, name, flags):
    on_request, on_reply, note = HONEST[name]
    done = check(relay(port, on_request, on_reply), session, *flags)
    assert done.exit_code == 0, done.output
    notes = re.findall("note, .*", done.stdout)
    assert [note in each for each in notes] == [True] * bool(note)


def test_the_manuals_example_is_what_it_prints(check, port, session):
    page = (ROOT / "docs" / "testing-a-proxy.md").read_text()
    shown = re.search(r"mitm.xz(: FAILED.*?)```", page, re.DOTALL)[1]
    habit = each("tool", lambda text: text.replace("def rake():", "[omitted]"))
    assert shown in check(relay(port, habit), session).stdout


def test_an_unscrubbed_file_can_be_made_to_fail(check, port, session):
    done = check(relay(port), session, "--require-scrubbed")
    assert (done.exit_code, "not scrubbed" in done.stdout) == (1, True)


def test_a_name_that_is_not_restored_fails(check, port, session):
    done = check(relay(port, replacing(LONG_NAME, "short")), session)
    assert (done.exit_code, "+ short" in done.stdout) == (1, True)


def test_hoisting_that_costs_nothing_is_only_noted(check, port):
    def hoists_on_messages(body):
        later = [each for each in body["messages"] if each["role"] == "system"]
        body["messages"] = [each for each in body["messages"] if each not in later]
        body["system"] += [{"type": "text", "text": text_of(later[0]["content"])}]
        del body["system"][0]  # the billing line
        replacing("cache_control", "x")(body)

    answer = relay(port, hoists_on_messages, path=dialects.Messages.path)
    done = check(answer, ROOT / "recordings" / "messages-parallel-loads.mitm", *ALONE)
    assert done.exit_code == 0, done.output
    assert "later system messages were moved" in done.stdout
    assert "cache_control marks were dropped" in done.stdout


@pytest.mark.parametrize("dialect", dialects.ALL, ids=lambda each: each.name)
def test_each_wire_is_spoken_on_either_side(check, port, session, tmp_path, dialect):
    done = check(relay(port, path=dialect.path), session_in(tmp_path, dialect))
    assert (done.exit_code, "note" in done.stdout) == (0, False), done.output
    done = check(from_chat_to(dialect, port), session, "--json")
    findings = json.loads(done.stdout)["files"][0]["findings"]
    lost = [] if dialect is dialects.Chat else ["an image or a file did not arrive"]
    assert [each["what"] for each in findings] == lost


def test_a_deferred_tool_must_arrive_only_once_it_is_loaded(check, port, tmp_path):
    def hides(body):
        body["tools"] = [each for each in body["tools"] if "defer_loading" not in each]

    answer = relay(port, hides, path=dialects.Messages.path)
    done = check(answer, session_in(tmp_path, dialects.Messages), *ALONE)
    assert re.search(r"flows 4, 5, 6: 1 tool did not arrive\n +- Cron\n", done.stdout)


def test_a_translator_with_a_wrapper_of_its_own_passes(start, port, session):
    proxy = start(upstream=f"http://127.0.0.1:{port}")
    flags = ["--to", proxy.url, "--provider-port", port, *ALONE]
    done = run("replay", "--check", session, *flags)
    assert done.exit_code == 0, done.output
    assert "flows 4, 5, 6: a tool was described in the text" in done.stdout


@pytest.mark.parametrize(("flags", "name"), [((), WRAPPER), (ALONE, "Cron")])
def test_the_stand_in_calls_as_todays_request_asks(check, port, session, flags, name):
    replies = []
    done = check(relay(port, on_reply=replies.append), session, *flags)
    deltas = [event["choices"][0]["delta"] for event in replies[3]]
    assert deltas[1] == {"reasoning_content": "First this."}
    assert deltas[2]["tool_calls"][0]["function"]["name"] == name
    cached = replies[3][-1]["usage"]["prompt_cache_hit_tokens"]
    assert (done.exit_code, cached > 300) == (0, name == WRAPPER)


@pytest.mark.parametrize("release", ["recording-1.mitm", "recording-2.mitm"])
def test_a_fixture_of_an_earlier_release_passes(check, provider, port, release):
    def answer(body):
        return relay(port, path=provider.last_path)(body)

    done = check(answer, ROOT / "tests" / "released" / release)
    assert done.exit_code == 0, done.output


@pytest.mark.parametrize("answer", [Answer(reply()), Answer([b"bad key"], 401)])
def test_it_stops_at_once_if_the_stand_in_is_not_called(check, port, session, answer):
    asked = []
    done = check(
        lambda body: asked.append(body) or answer,
        session,
        ROOT / "recordings" / "ccr-compaction.mitm.xz",
    )
    assert (done.exit_code, len(asked)) == (1, 1)
    assert "may be going to a real provider" in done.stderr
    assert f"http://127.0.0.1:{port}" in done.stderr


@pytest.mark.parametrize(("status", "sent"), [(200, 2), (400, 6)])
def test_a_later_request_may_be_refused_but_not_go_elsewhere(
    check, port, session, status, sent
):
    asked = []

    def answer(body):
        asked.append(body)
        return Answer(reply(), status) if len(asked) == 2 else relay(port)(body)

    done = check(answer, session)
    assert (done.exit_code, len(asked)) == (1, sent)


def test_a_retry_and_a_side_request_are_noted(check, port, session):
    def answer(body):
        side = {"model": "router", "messages": [user("Which model?")]}
        ask(port, dialects.Chat.path, json.dumps(side))
        return relay(port)(body)

    done = check(answer, session)
    assert (done.exit_code, "called more than once" in done.stdout) == (0, True)


def test_without_check_it_reports_the_simulated_cache(provider, port, session):
    provider.answer = relay(port)
    done = run("replay", session, "--to", provider.url, "--provider-port", port)
    assert (done.exit_code, done.stderr) == (0, "")
    assert re.search(r"as cached \([1-9]\d%\).*stand-in", done.stdout, re.DOTALL)
    assert "max_tokens" not in json.loads(provider.last_body)


def test_it_says_if_there_is_no_translator_between(port, session):
    flags = ["--to", f"http://localhost:{port}", "--provider-port", port]
    assert "no translator is tested" in run("replay", "--check", session, *flags).stderr


def test_a_busy_port_and_needless_flags_are_refused(check, port, session):
    assert "needs --to" in run("replay", "--provider-port", port).stderr
    assert "no report" in check(None, session, "--details").stderr
    with socket.create_server(("127.0.0.1", port)):
        done = check(None, session)
    assert (done.exit_code, "cannot listen" in done.stderr) == (2, True)
