import json
import os
import re
from dataclasses import replace
from itertools import accumulate

import pytest
from mitmproxy import io

from mitm_stable_tools.cli.flows import recorded
from mitm_stable_tools.core import providers
from mitm_stable_tools.core.settings import Settings
from tests.support import dialects, lite
from tests.support.client import post
from tests.support.commands import flow_of, report_of, run, save
from tests.support.provider import Answer
from tests.support.rewriting import unwrapped
from tests.support.wire import (
    BASE,
    DONE,
    TASK,
    WRAPPER,
    calling,
    chunks_in,
    delta,
    event,
    parsed_calls,
    pieces,
    reply,
    request,
    result,
    search,
    system,
    tool,
    user,
    wrap,
)

ARGUMENTS = {"title": "SECRET value", "SECRET_key": 4111111111111111, "id": ["SECRET"]}
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,SECRET"}}
CRON = tool(
    "CronList",
    "SECRET description",
    ["title", "SECRET_parameter"],
    default=4111111111111111,
)
OPENING = [
    system("SECRET system\nx-anthropic-billing-header: SECRET"),
    user([{"type": "text", "text": "SECRET prose"}, IMAGE]),
]
LATER = [
    *search("SECRET-id", "select:CronList,SECRET"),
    *search(
        "s2",
        "SECRET words",
        '[{"type":"tool_reference","tool_name":"CronList"},{"type":"text","text":"SECRET"}]',
    ),
    {
        **calling(("c", "CronList", ARGUMENTS), ("d", "Bash", '{"cut":"SECRET')),
        "reasoning_content": "SECRET thought",
    },
    result("c", "[ocx] empty tool output: SECRET"),
    result(
        "d",
        "Loaded tool SECRET.\ncard 4111111111111111 4111111111111111 4111111111111111",
    ),
]
BODIES = [
    request(OPENING, user="SECRET"),
    request(OPENING + LATER, [*BASE, CRON], metadata={"SECRET": "SECRET"}),
]


def scrubbed(source):
    target = source.with_name("scrubbed")
    assert run("scrub", source, target).exit_code == 0
    assert b"secret" not in target.read_bytes().lower()
    assert b"4111111111111111" not in target.read_bytes()
    return target


def breaks(path, *options):
    return [
        (each["without_addon"]["breaks"], each["with_addon"]["breaks"])
        for each in report_of(path, *options)[1]["conversations"]
    ]


def test_planted_secrets_go_and_cache_behaviour_stays(start, provider, tmp_path):
    events = [
        b": SECRET\n\n",
        event({"content": "SECRET text"}),
        *reply(("e", WRAPPER, wrap("CronList", ARGUMENTS)), size=40),
    ]
    provider.answer = lambda _: Answer(events, headers={"x-trace": "SECRET"})
    proxy = start("-w", source := tmp_path / "raw")
    for body in BODIES:
        post(
            proxy,
            body,
            path="/SECRET/chat/completions?team=SECRET",
            headers={"x-note": "SECRET", "user-agent": "SECRET"},
        )
    post(proxy, b"SECRET", path="/other")
    proxy.stop()
    target = scrubbed(source)
    assert breaks(target) == breaks(source) == [(["tool CronList was added"], [])]
    assert report_of(target)[0] == 0
    exchange = recorded(io.read_flows_from_paths([target])[1])
    [(_, name, arguments)] = parsed_calls(exchange.client_reply)
    assert parsed_calls(unwrapped([exchange.provider_reply])) == parsed_calls(
        exchange.client_reply
    )
    assert (name, len(arguments)) == ("CronList", 3)
    assert b"Tool loaded: CronList" in exchange.flow.request.content
    first = target.read_bytes()
    assert scrubbed(source).read_bytes() == first


def test_comments_hosts_and_dialects_in_a_recording_without_the_addon(tmp_path):
    cumulative = [
        delta("", "CronList", "c"),
        *map(delta, accumulate(pieces(json.dumps(ARGUMENTS), 9))),
        DONE,
    ]
    flows = [
        flow_of(
            body,
            cumulative,
            "https://secret.example/chat/completions",
            {"authorization": "SECRET"},
        )
        for body in BODIES
    ]
    flows[0].comment, flows[0].metadata["note"] = "SECRET", "SECRET"
    flows[0].backup()
    target = scrubbed(save(tmp_path / "raw", *flows))
    assert breaks(target) == [(["tool CronList was added"], [])]
    assert io.read_flows_from_paths([target])[0].response.content.count(
        b"data:"
    ) == len(cumulative)


def test_responses_lite(tmp_path):
    bodies = lite.FIRST, lite.lite(lite.load("SECRET", "select:Grep"), "Grep")
    events = [
        b"event: SECRET\n"
        b'data: {"type":"response.output_text.delta","delta":"SECRET"}\n\n',
        b'data: {"type":"response.completed","response":{"status":"completed"}}\n\n',
    ]
    target = scrubbed(
        save(
            tmp_path / "raw",
            *(
                flow_of(body, events, "https://codex.invalid/responses")
                for body in bodies
            ),
        )
    )
    assert breaks(target, "--set", "stable_tools_models=gpt-*") == [
        (["tool Grep was added"], [])
    ]


@pytest.mark.parametrize("target", ["raw", "other"])
def test_a_file_that_is_no_recording_is_refused_and_kept(tmp_path, target):
    (tmp_path / "raw").write_text("notes")
    assert run("scrub", tmp_path / "raw", tmp_path / target).exit_code == 2
    assert [path.read_text() for path in tmp_path.iterdir()] == ["notes"]


@pytest.mark.parametrize("dialect", dialects.WRAPPING, ids=lambda each: each.name)
def test_undeclared_names_numbers_options_and_verdicts_go(
    start, provider, tmp_path, dialect
):
    card = 4111111111111111
    numbered = {
        "code": card,
        "n": card,
        "index": card,
        "max_tokens": card,
        "usage": {"n": card},
    }
    cron = tool("CronList")
    cron["function"]["parameters"]["properties"]["n"] = {
        "default": numbered,
        "enum": [card],
    }
    history = [
        system(),
        user(),
        *search("s", "select:CronList"),
        calling(("c", "cat SECRET", numbered)),
        result("c", "no"),
    ]
    bodies = [
        request(history[:2], metadata=numbered),
        request([system("New."), *history[1:]], [*BASE, cron]),
    ]
    calls = [
        ("a", WRAPPER, wrap("Jo SECRET", numbered)),
        ("b", "SECRET", "{}"),
        ("c", WRAPPER, wrap("CronList", {})),
    ]
    provider.answer = lambda _: Answer(dialect.reply(*calls, cached=100))
    options = ["stable_tools_models=SECRET-*,deep*", "stable_tools_search_tools=SECRET"]
    proxy = start("-w", tmp_path / "raw", *(f"--set={option}" for option in options))
    for body in bodies:
        post(proxy, dialect.request(body, ["CronList"]), dialect.path)
    proxy.stop()
    flow = io.read_flows_from_paths([tmp_path / "raw"])[0]
    stored = flow.metadata["stable_tools"]
    stored["summary"] = stored["summary"].replace(
        b"new conversation", b"tool SECRET was added"
    )
    save(tmp_path / "raw", flow, io.read_flows_from_paths([tmp_path / "raw"])[1])

    target = scrubbed(tmp_path / "raw")
    assert breaks(target) == breaks(tmp_path / "raw")
    exchange = recorded(io.read_flows_from_paths([target])[1])
    assert exchange.summary.broke
    assert "system prompt changed" in exchange.summary.verdict
    assert (exchange.summary.usage.prompt, exchange.summary.usage.cached) == (1000, 100)
    received = dialect.calls(exchange.client_reply)
    assert [name for _, name, _ in received][2] == "CronList"
    assert "SECRET" not in str(dialect.calls(exchange.provider_reply))
    assert (
        dialect.calls(unwrapped([exchange.provider_reply], wire=dialect.name))[0][1]
        == received[0][1]
    )


@pytest.mark.parametrize(
    "name",
    [
        "mcp__SECRET__list",
        "mcp__tracker__" + "SECRET_" * 7,
        "mcp_SECRET_read",
        "SECRET_search",
        "exportSECRETPayroll",
        "SECRET",
    ],
)
@pytest.mark.parametrize("dialect", dialects.WRAPPING, ids=lambda each: each.name)
def test_private_tools_get_one_new_name_throughout(tmp_path, dialect, name):
    eager = [*BASE, tool("read_file")]
    history = [TASK, *search("s", f"select:{name}")]
    bodies = [request(history[:1], eager), request(history, [*eager, tool(name)])]
    url = f"https://gateway.invalid{dialect.path}"
    events = dialect.reply(("c", name, "{}"))
    flows = [flow_of(dialect.request(body, [name]), events, url) for body in bodies]
    target = scrubbed(save(tmp_path / "raw", *flows))
    last = report_of(target)[1]["conversations"][0]["requests"][1]
    [alias] = last["announced"]
    assert breaks(target) == [([f"tool {alias} was added"], [])]
    exchange = recorded(io.read_flows_from_paths([target])[1])
    assert dialect.calls(exchange.client_reply)[0][1] == alias
    assert f"select:{alias}".encode() in exchange.client_request
    assert b'"read_file"' in exchange.client_request


def test_a_private_name_that_a_stream_sends_in_pieces(tmp_path):
    name = "mcp__SECRET__list"
    events = [delta("", "mcp__SEC", "c"), delta("", "RET__list"), delta("{}"), DONE]
    flow = flow_of(request([user()], [tool(name)]), events)
    [flow] = io.read_flows_from_paths([scrubbed(save(tmp_path / "raw", flow))])
    sent = [chunk["choices"][0]["delta"] for chunk in chunks_in(flow.response.content)]
    halves = [each["tool_calls"][0]["function"]["name"] for each in sent[:2]]
    assert "".join(halves) == flow.request.json()["tools"][0]["function"]["name"]


def kind_of(name):
    """All that the addon and its reports read from a model's name."""
    kind = [providers.price_of(name, 0), Settings().selects(name, "gateway.invalid")]
    for host in ("gateway.invalid", "api.deepseek.com", "api.z.ai"):
        for wire in ("chat", "messages"):
            model = providers.model_at(name, providers.Route(host, "/", ""), wire)
            kind += [model.is_deepseek, model.is_pro, model.is_glm, model.is_small]
            kind += [model.template_clears_thinking]
            kind += [model.reasoning_level(True, "low"), replace(model, name="")]
    return kind


@pytest.mark.parametrize(
    "model",
    [
        "/home/SECRET/DeepSeek-V4-Pro/snapshots/1",
        "C:\\Users\\SECRET\\glm-5.3-flash.gguf",
        "SECRET/deepseek.gguf",
        "accounts/SECRET/models/glm-5",
        "SECRET-corp/deepseek-v4-ft",
        "SECRET,deepseek-flash",
        "deepseek/SECRET/deepseek-v4-pro",
        "deepseek-flash:SECRET",
        "deepseek-flash[SECRET]",
        "deepseek-flash-4111111111111111",
        "SECRET-glm-9b",
        "deepseek-r1-distill-SECRET",
        "SECRET-8b/deepseek-flash",
        "glm-SECRET/claude-opus-4-6",
        "claude-opus-SECRET",
        "SECRET",
    ],
)
def test_a_private_model_is_renamed_and_stays_the_same_kind(tmp_path, model):
    target = scrubbed(save(tmp_path / "raw", flow_of(BODIES[0] | {"model": model})))
    [flow] = io.read_flows_from_paths([target])
    assert kind_of(flow.request.json()["model"]) == kind_of(model)


@pytest.mark.parametrize(
    "model",
    ["z-ai/glm-5.3:free", "DeepSeek-V4-Pro[1m]", "claude-haiku-4-5-20251001"],
)
def test_a_public_model_keeps_its_name(tmp_path, model):
    target = scrubbed(save(tmp_path / "raw", flow_of(BODIES[0] | {"model": model})))
    assert io.read_flows_from_paths([target])[0].request.json()["model"] == model


@pytest.mark.parametrize("dialect", dialects.WRAPPING, ids=lambda each: each.name)
@pytest.mark.parametrize(
    ("prompt", "is_held"),
    [
        ("# SECRET\nIt is Friday, 4111111111111111.\n\nSECRET push.", True),
        ("# SECRET\nIt is Monday, 9.\n\nSECRET too.\nSECRET push.", True),
        ("# SECRET\nIt is Monday, 9.\n\nNever:\nSECRET push.", False),
        ("# SECRET\nIt is Monday, 9.\n\nSECRET pull.", False),
    ],
)
def test_a_system_prompt_is_held_as_it_was_before(tmp_path, dialect, prompt, is_held):
    first = "# SECRET\nIt is Monday, 9.\n\nSECRET push."
    later = [calling(("c", "Bash", {})), result("c", "Done."), user("Go on.")]
    bodies = request([system(first), user()]), request([system(prompt), user(), *later])
    url = f"https://gateway.invalid{dialect.path}"
    headers = {"x-session-id": "one"}
    flows = [
        flow_of(dialect.request(body), dialect.reply(cached=0), url, headers)
        for body in bodies
    ]
    source = save(tmp_path / "raw", *flows)
    for path in (source, scrubbed(source)):
        [(without, with_addon)] = breaks(path)
        assert (len(without), len(with_addon)) == (1, 0 if is_held else 1)


def test_a_schemas_pattern_keeps_its_anchors(tmp_path):
    declared = tool("Bash")
    declared["function"]["parameters"]["properties"]["id"] = {"pattern": "^SECRET+$"}
    target = scrubbed(save(tmp_path / "raw", flow_of(request([user()], [declared]))))
    [sent] = io.read_flows_from_paths([target])[0].request.json()["tools"]
    pattern = sent["function"]["parameters"]["properties"]["id"]["pattern"]
    assert re.fullmatch(r"\^\w+\$", pattern)


def test_a_pipe_is_refused_and_the_earlier_output_stays(tmp_path):
    target = scrubbed(save(tmp_path / "raw", flow_of(BODIES[0])))
    earlier = target.read_bytes()
    os.mkfifo(tmp_path / "pipe")
    done = run("scrub", tmp_path / "pipe", target)
    assert (done.exit_code, target.read_bytes()) == (2, earlier)
    assert "to a file first" in done.stderr


def test_the_outputs_folder_is_made_unless_there_is_nothing_to_write(tmp_path):
    target = tmp_path / "new" / "folder" / "a.mitm.xz"
    other = save(tmp_path / "other", flow_of(BODIES[0], url="https://a.invalid/other"))
    assert (run("scrub", other, target).exit_code, target.parent.exists()) == (2, False)
    assert (
        run("scrub", save(tmp_path / "raw", flow_of(BODIES[0])), target).exit_code == 0
    )
    earlier = target.read_bytes()
    assert (run("scrub", other, target).exit_code, target.read_bytes()) == (2, earlier)


def test_an_output_that_is_being_recorded_loses_no_flow(start, provider, tmp_path):
    provider.answer = lambda _: Answer(reply())
    proxy = start("-w", live := tmp_path / "live")
    done = run("scrub", save(tmp_path / "raw", flow_of(BODIES[0])), live)
    post(proxy, BODIES[0])
    proxy.stop()
    assert done.exit_code == 2 and "record" in done.stderr
    [flow] = io.read_flows_from_paths([live])
    assert b"SECRET" in flow.request.content


@pytest.mark.parametrize("command", [["scrub", "a"], ["replay", "a", "--html"]])
def test_only_a_commands_own_kind_of_output_is_replaced(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    recording = save(tmp_path / "a", flow_of(BODIES[0])).read_bytes()
    for content in (recording, b"<!doctype html><title>My own page</title>"):
        (tmp_path / "b").write_bytes(content)
        done = run(*command, "b")
        assert (done.exit_code, (tmp_path / "b").read_bytes()) == (2, content)
        assert "stays as it is" in done.stderr
    assert [run(*command, "new").exit_code for _ in range(2)] == [0, 0]
