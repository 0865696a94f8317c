"""`replay --check` and `--update`, and what plain `replay` admits."""

import gzip
import json
import lzma
import re
import shlex
import shutil
import threading
from importlib.metadata import version

import pytest
from mitmproxy import io
from mitmproxy.addons.savehar import SaveHar
from mitmproxy.flow import Error

from mitm_stable_tools.cli import flow_files
from mitm_stable_tools.cli.flows import LeftOut, exchanges_in
from mitm_stable_tools.cli.replay.fields import differing_fields
from mitm_stable_tools.cli.rerun import Rerunner
from mitm_stable_tools.explain.verdict import Verdict
from mitm_stable_tools.proxy.recording.record import KEY, RELEASE, record_of
from tests.support import dialects
from tests.support.client import KEY as API_KEY
from tests.support.client import post, stream
from tests.support.commands import flow_of, report_of, run, save
from tests.support.processes import ROOT, free_port, mitmdump, wait_for
from tests.support.provider import Answer
from tests.support.recording import (
    CALL,
    FIRST,
    LOADED,
    OPENING,
    dying,
    load_and_call,
    send_all,
)
from tests.support.wire import WRAPPER, reply, request, said, system, tool, usage, user


@pytest.fixture(scope="module")
def record(listening_provider, tmp_path_factory):
    """One mitmdump makes all the files. Each has a key, and so a ledger, of its own."""
    folder = tmp_path_factory.mktemp("recorder")

    def flows():
        return list(flow_files.read_flows(folder / "all.mitm", []))

    def record(exchanges, path=dialects.Chat.path):
        before = len(flows())
        send_all(proxy, listening_provider, exchanges, path, key=f"{API_KEY}{before}")
        wait_for(lambda: len(flows()) == before + len(exchanges))
        return save(tmp_path_factory.mktemp("file") / "a.mitm", *flows()[before:])

    with mitmdump(folder, listening_provider.url, "-w", folder / "all.mitm") as proxy:
        yield record


@pytest.fixture(scope="module")
def healthy(record):
    return record(load_and_call())


@pytest.fixture
def flows(healthy):
    return io.read_flows_from_paths([healthy])


def check(*arguments):
    done = run("replay", "--check", *arguments)
    return done.exit_code, done.output


def scrubbed(path, name="scrubbed.mitm.xz"):
    assert run("scrub", path, path.with_name(name)).exit_code == 0
    return path.with_name(name)


def with_counters(flow, prompt, cached):
    old = json.dumps(usage(2300, 2048)).encode()
    stored = flow.metadata[KEY]
    assert old in stored["provider_reply"]
    new = json.dumps(usage(prompt, cached)).encode()
    stored["provider_reply"] = stored["provider_reply"].replace(old, new)
    flow.response.content = re.sub(
        rb'"usage": ?\{.*\}\}\}', b'"usage":%b}' % new, flow.response.content
    )


@pytest.mark.parametrize("dialect", dialects.WRAPPING, ids=lambda each: each.name)
def test_a_healthy_session_passes_raw_and_scrubbed(record, dialect):
    others = [
        (dialect.request(FIRST | {"model": "gpt-5"}), Answer([b"no"], 500)),
        (b"not JSON", Answer([b"no"], 400)),
    ]
    path = record(load_and_call(dialect) + others, dialect.path)
    assert check(path) == (0, f"{path}: ok, 2 requests\n1 passed\n")
    assert check("--require-scrubbed", scrubbed(path))[0] == 0
    status, output = check("--require-scrubbed", path)
    assert (status, "not scrubbed" in output) == (1, True)


def test_scrubbing_keeps_what_we_remember_of_an_untouched_request(record):
    tools = [tool("Read"), tool("Bash")]
    bodies = [request(OPENING, tools), request([*OPENING, said(), user()], tools[:1])]
    path = scrubbed(record([(body, Answer(reply())) for body in bodies]))
    assert check(path)[0] == 0
    assert report_of(path)[1]["breaks"] == 0


def test_a_break_that_today_cannot_see_still_explains_its_miss(record):
    secret = LOADED | {"tools": [*LOADED["tools"], tool("mcp__SECRET__list")]}
    (_, greeting), (_, missed) = load_and_call(cached=0)
    path = record([(FIRST, greeting), (secret, missed)])
    flows = io.read_flows_from_paths([path])
    stored = record_of(flows[1])
    stored.summary.finding = Verdict(cause="tool_added", names=["mcp__SECRET__list"])
    stored.attach(flows[1])
    target = scrubbed(save(path, *flows), "scrubbed.mitm")
    assert check(path)[0] == check(target)[0] == 0
    assert b"SECRET" not in target.read_bytes()


def test_a_changed_request_is_named_shown_and_accepted(flows, tmp_path):
    flows[1].request.content = flows[1].request.content.replace(b"Does Cron", b"Old")
    flows[0].comment = "untouched"
    other = flow_of({}, url="https://example.invalid/other")
    path = save(tmp_path / "a.mitm", *flows, other)
    path.chmod(0o640)
    status, output = check(path)
    assert status == 1
    assert output.startswith(f"{path}: FAILED")
    assert "flow 2: request.messages[3].content differs" in output
    assert re.search(r"\n +- .*Old.*\n +\+ .*Does Cron", output)
    assert "changes 1 exchange" in run("replay", path).stdout

    done = run("replay", "--update", path)
    assert done.exit_code == 0
    assert "flow 2: request.messages[3].content changed" in done.stdout
    assert check(path)[0] == 0
    assert len(io.read_flows_from_paths([path])) == 3
    assert (path.stat().st_mode & 0o777, list(tmp_path.iterdir())) == (0o640, [path])
    written = path.stat().st_ino
    assert f"{path}: ok" in run("replay", "--update", path).stdout
    assert path.stat().st_ino == written


@pytest.mark.parametrize(
    ("events", "field"),
    [
        (reply(("c", "Cron", '{"title": "weekly"}')), "reply.calls[0].arguments"),
        (reply(CALL), "reply.calls[0].name"),
        (reply(("c", "Cron", '{"title": "daily"}')), "reply.events["),
    ],
)
def test_a_changed_reply_is_named(flows, tmp_path, events, field):
    flows[1].response.content = b"".join(events)
    path = save(tmp_path / "a.mitm", *flows)
    status, output = check(path)
    assert (status, f"flow 2: {field}" in output) == (1, True)
    assert run("replay", "--update", path).exit_code == check(path)[0] == 0


@pytest.mark.parametrize("stored", ["9.9.9", None, RELEASE])
def test_another_releases_file_says_so_first_with_a_command_that_accepts_it(
    flows, tmp_path, stored
):
    for flow in flows:
        flow.metadata[KEY]["release"] = stored
    path = save(tmp_path / "my fixture.mitm", *flows)
    assert check(path) == (0, f"{path}: ok, 2 requests\n1 passed\n")

    option = ("--set", "stable_tools_models=none")
    status, output = check(path, *option)
    first, *_, last = output.splitlines()
    assert (status, "made by" in output) == (1, stored != RELEASE)
    if stored != RELEASE:
        assert f"made by stable-tools {stored or '0.2.0'}; this is {RELEASE}" in first
    command = (last if stored == RELEASE else first).partition(": stable-tools ")[2]
    assert "1 updated" in run(*shlex.split(command)).stdout
    assert "differs" not in check(path, *option)[1]


def test_an_upgrade_is_one_line_for_all_files_and_few_differences(tmp_path):
    for name in ("recording-1.mitm", "recording-2.mitm"):
        shutil.copy(ROOT / "tests" / "released" / name, tmp_path)
    output = check(tmp_path, "--set", "stable_tools_models=none")[1]
    assert output.startswith("2 files that differ were made by stable-tools 0.1.0;")
    assert (output.count("--update"), output.count("differs")) == (1, 4)
    assert version("mitm-stable-tools") == RELEASE


@pytest.mark.parametrize(
    "fault", ["the request failed", "a miss that nothing explains"]
)
def test_update_accepts_a_difference_but_not_the_fault_beside_it(
    flows, tmp_path, fault
):
    flows[0].request.content = flows[0].request.content.replace(b"Does Bash", b"Old")
    if "miss" in fault:
        with_counters(flows[1], 2300, 0)
    else:
        flows[1].error = Error("the connection broke", flows[1].response.timestamp_end)
    path = save(tmp_path / "a.mitm", *flows)
    done = run("replay", "--update", path)
    assert (done.exit_code, fault in done.stdout) == (1, True)
    assert done.stdout.startswith(f"{path}: updated, but FAILED")
    status, output = check(path)
    assert (status, f"flow 2: {fault}" in output) == (1, True)
    assert "differs" not in output


def test_keep_alives_are_no_difference(flows, tmp_path):
    flows[1].response.content = b": keep-alive\n\n" + flows[1].response.content
    assert check(save(tmp_path / "a.mitm", *flows))[0] == 0


def test_a_wrong_call_shows_both_values_even_after_scrubbing(flows, tmp_path):
    flows[1].response.content = b"".join(reply(("c", "Cron", '{"title": "weekly"}')))
    path = save(tmp_path / "a.mitm", *flows)
    shown = 'Today: Cron {"title": "daily"}; recorded: Cron {"title": "weekly"}'
    assert shown in run("replay", path).stdout
    assert report_of(scrubbed(path))[1]["wrong_calls"] == 1


def test_a_break_shows_the_line_that_changed(tmp_path):
    later = [system("You are an agent.\nToday is Tuesday."), OPENING[1], said(), user()]
    path = save(tmp_path / "a.mitm", flow_of(FIRST), flow_of(request(later)))
    output = run("replay", path).stdout
    assert re.search(r"system prompt\n +- Today is Monday.\n +\+ Today is Tues", output)


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (Answer([b'{"error":{"message":"bad tools"}}'], 400), "HTTP 400"),
        (Answer([b'{"success":false,"msg":"busy"}']), "the provider sent an error"),
        (Answer(reply(CALL)[:4]), "the reply is unfinished"),
        (Answer(dying(reply(CALL)[:4])), "aborted"),
        (None, "aborted"),
    ],
    ids=["400", "error in a 200", "unfinished", "died", "down"],
)
def test_a_failed_request_fails_the_check_and_is_counted(
    record, start, tmp_path, answer, reason
):
    if answer:
        path = record([(LOADED, answer)])
    else:
        path = tmp_path / "a.mitm"
        proxy = start("-w", path, upstream=f"http://127.0.0.1:{free_port()}")
        post(proxy, LOADED)
        proxy.stop()
    for file in (path, scrubbed(path)):
        status, output = check(file)
        assert status == 1
        assert f"flow 1: the request failed: {reason}" in output
        assert "differs" not in output
        assert run("replay", "--update", file).exit_code == 1
        done = run("replay", file)
        assert (done.exit_code, "Failed requests: 1." in done.stdout) == (0, True)
        assert "Saved" not in done.stdout


def test_a_reply_that_the_user_cancelled_is_no_failure(start, provider, tmp_path):
    proxy, over = start("-w", tmp_path / "a.mitm"), threading.Event()

    def slowly():
        yield from reply(CALL)[:12]
        over.wait(30)

    provider.answer = lambda _: Answer(slowly())
    with stream(proxy, LOADED) as response:
        chunks = response.iter_raw()
        wait_for(lambda: b"Cron" in next(chunks))
    proxy.logged("aborted")
    over.set()
    proxy.stop()
    assert check(tmp_path / "a.mitm")[0] == check(scrubbed(tmp_path / "a.mitm"))[0] == 0


@pytest.mark.parametrize(("code", "status"), [("CANCEL", 0), ("INTERNAL_ERROR", 1)])
def test_a_reset_stream_fails_unless_it_was_cancelled(flows, tmp_path, code, status):
    flows[0].error = Error(f"stream reset by client ({code})", 0)
    assert check(save(tmp_path / "a.mitm", *flows))[0] == status


def test_a_miss_that_nothing_explains_fails_and_saves_nothing(flows, tmp_path):
    assert report_of(save(tmp_path / "a.mitm", *flows))[1]["saved_tokens"] > 1500
    with_counters(flows[1], 2300, 0)
    path = save(tmp_path / "a.mitm", *flows)
    status, output = check(path)
    assert (status, "differs" in output) == (1, False)
    assert "flow 2: a miss that nothing explains" in output
    status, report = report_of(path)
    assert (status, report["saved_tokens"] <= 0) == (0, True)
    assert "Nothing was saved" in run("replay", path).stdout


def test_a_long_pause_explains_a_miss(flows, tmp_path):
    with_counters(flows[1], 2300, 0)
    flows[1].request.timestamp_start += 86400
    assert check(save(tmp_path / "a.mitm", *flows))[0] == 0


@pytest.mark.parametrize(
    ("cached", "saves"),
    [([0, 2176, 0], True), ([0, 0, 0], False), ([0, 2176, 2240], False)],
    ids=["a load misses", "nothing ever hits", "the next hop keeps its cache"],
)
def test_without_the_addon_the_counters_bound_the_saving(tmp_path, cached, saves):
    talk = [*OPENING, said(), user()]
    loaded = LOADED | {"messages": [*talk, *LOADED["messages"][2:]]}
    flows = [
        flow_of(body, reply(counters=usage(2300, hit)))
        for body, hit in zip([FIRST, request(talk), loaded], cached, strict=True)
    ]
    saved = report_of(save(tmp_path / "a.mitm", *flows))[1]["saved_tokens"]
    assert saved > 1500 if saves else saved <= 0


def test_update_gives_a_recording_made_without_the_addon_its_expected_output(tmp_path):
    flows = [flow_of(body, reply(counters=usage(2300, 0))) for body in (FIRST, LOADED)]
    path = save(tmp_path / "a.mitm", *flows)
    statuses = [run("replay", flag, path).exit_code for flag in ("--check", "--update")]
    assert [*statuses, check(path)[0]] == [1, 0, 0]
    assert WRAPPER.encode() in io.read_flows_from_paths([path])[1].request.content


@pytest.mark.parametrize("form", ["truncated", "har", "disk full"])
def test_update_never_loses_what_a_file_held(tmp_path, monkeypatch, form):
    flows = [flow_of(FIRST), flow_of(LOADED)]
    path = save(tmp_path / "a.mitm", *flows)
    if form == "truncated":
        path.write_bytes(path.read_bytes()[:-50])
    elif form == "har":
        path.write_text(json.dumps(SaveHar().make_har(flows)))
    else:

        def full(_):
            raise OSError(28, "No space left on device")

        monkeypatch.setattr(flow_files.os, "fsync", full)
    before = path.read_bytes()
    done = run("replay", "--update", path)
    assert (done.exit_code, "not updated" in done.stderr) == (2, True)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


def test_folders_compressed_files_and_equal_names(healthy, tmp_path):
    content = healthy.read_bytes()
    files = {"x/a.mitm": content, "y/a.mitm": content, "README.md": b"notes"}
    files |= {"b.mitm.xz": lzma.compress(content), "c.MITM.gz": gzip.compress(content)}
    for name in files:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(files[name])
    status, output = check(tmp_path, tmp_path / "b.mitm.xz")
    assert (status, output.splitlines()[-1]) == (0, "4 passed")
    named = [each["file"] for each in report_of(tmp_path)[1]["conversations"]]
    assert named == [
        "b.mitm.xz",
        "c.MITM.gz",
        *(f"{tmp_path}/{d}/a.mitm" for d in "xy"),
    ]

    option = "--set=stable_tools_models=none"
    assert "4 updated" in run("replay", "--update", option, tmp_path).stdout
    updated = lzma.decompress((tmp_path / "b.mitm.xz").read_bytes())
    assert b"Tool loaded" not in updated
    (tmp_path / "b.mitm.xz").write_bytes(files["b.mitm.xz"][:-200])
    assert check(tmp_path / "b.mitm.xz")[0] == 2


def test_nothing_to_check_exits_2(tmp_path):
    assert check()[0] == check(tmp_path)[0] == run("replay", tmp_path).exit_code == 2
    assert check(tmp_path / "missing")[0] == 2
    other = flow_of(
        FIRST | {"model": "gpt-5"}, url="https://a.invalid/chat/completions"
    )
    assert check(save(tmp_path / "a.mitm", other))[0] == 2
    unanswered = flow_of(request([user()], []))
    unanswered.response, unanswered.error = None, Error("Client disconnected.")
    assert check(save(tmp_path / "a.mitm", unanswered))[0] == 2


@pytest.mark.parametrize(
    "flags",
    [
        ["--check", "--update"],
        ["--update", "--to", "http://127.0.0.1:1"],
        ["--check", "--html", "page.html"],
        ["--model", "glm-5.3"],
        ["--require-scrubbed"],
    ],
)
def test_a_flag_that_would_do_nothing_is_refused(healthy, flags):
    done = run("replay", healthy, *flags)
    assert (done.exit_code, done.stdout) == (2, "")


def test_a_copy_that_was_never_sent_is_left_out(flows, healthy, tmp_path):
    path = save(tmp_path / "a.mitm", *flows, flows[1].copy())
    for file, copies in [(path, 1), (scrubbed(path), 0)]:
        report = report_of(file)[1]
        requests = report["conversations"][0]["requests"]
        assert (len(requests), report["never_sent"]) == (2, copies)


@pytest.mark.parametrize(
    ("old", "new", "places"),
    [
        ({"a": [1, 2, 3]}, {"a": [1, 9, 2, 3]}, ["x.a[1]"]),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}, ["x (the order of its keys)"]),
        ({"a": None}, {}, ["x.a"]),
        ([1], [True], ["x[0]"]),
        ([[1, 1]], [[1]], ["x[0][0]"]),
    ],
)
def test_each_kind_of_difference_has_a_place(old, new, places):
    assert [each.place for each in differing_fields("x", old, new)] == places


@pytest.mark.parametrize("dialect", dialects.WRAPPING, ids=lambda each: each.name)
def test_the_proxy_and_replay_agree_on_every_exchange(
    start, provider, tmp_path, dialect
):
    proxy = start("-w", tmp_path / "a.mitm")
    (first, greeting), (loaded, call) = load_and_call(dialect)
    changed = LOADED | {"messages": [system("Another."), *LOADED["messages"][1:]]}
    changed = dialect.request(changed, ["Cron"])
    exchanges = [
        (first, greeting),
        (changed, Answer([b'{"error":{"message":"no"}}'], 400, "application/json")),
        (changed, Answer([b'{"error":{"code":"busy"}}'], 200, "application/json")),
        (changed, Answer([b"<html>Sign in</html>"], 200, "text/html")),
        (changed, Answer(call.pieces[:5])),
        (loaded, Answer(dying(call.pieces[:9]))),
        (loaded, Answer(dialect.reply(("u", WRAPPER, '{"arguments":{}}')))),
        (loaded, call),
        (changed, Answer(dialect.reply(prompt=2300, cached=0))),
        (changed, Answer(dialect.reply(prompt=2300, cached=0))),
    ]
    send_all(proxy, provider, exchanges, dialect.path)

    # The first of these two begins first and ends last.
    arrived, overtaken = threading.Event(), threading.Event()
    twin = dialect.request(request([system(), user("twin " * 2000)]))

    def late(_):
        arrived.set()
        overtaken.wait(30)
        return greeting

    provider.answer = late
    slow = threading.Thread(target=post, args=(proxy, twin, dialect.path))
    slow.start()
    arrived.wait(30)
    send_all(proxy, provider, [(twin, greeting)], dialect.path)
    overtaken.set()
    slow.join()
    proxy.stop()

    def comparable(summary):
        """The two read the clock at slightly different moments."""
        timed = {"time": True, "verdict": True, "finding": {"pause"}}
        return summary.model_dump(exclude=timed | {"conversation": True})

    flows = io.read_flows_from_paths([tmp_path / "a.mitm"])
    live = [record_of(flow).summary for flow in flows]
    reruns = list(Rerunner().run(exchanges_in(flows, LeftOut())))
    again = [rerun.exchange.summary for rerun in reruns]
    assert list(map(comparable, again)) == list(map(comparable, live))
    assert [each.failed for each in live] == [False, *[True] * 4, *[False] * 7]
    assert [each.finding.cause for each in live[-2:]] == ["new", "new"]

    findings = json.loads(check("--json", tmp_path / "a.mitm")[1])["files"][0][
        "findings"
    ]
    failures = [
        n for each in findings for n in each["flows"] if each["kind"] == "failure"
    ]
    assert sorted(failures) == [2, 3, 4, 5, 6]
    assert "difference" not in [each["kind"] for each in findings]
    report = report_of(tmp_path / "a.mitm")[1]
    assert report["failed_requests"] == 5
    assert report["breaks"] == sum(each.broke for each in live) > 0
