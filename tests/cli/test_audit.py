"""`audit`, on transcripts of real Claude Code and on made-up ones."""

import itertools
import json
import shutil
import socket
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from mitm_stable_tools.cli.audit import transcripts
from mitm_stable_tools.explain import history
from tests.support.commands import run

REAL = Path(__file__).parent / "transcripts"  # from scripts/record_transcripts.py
SERVED = json.loads((REAL / "served.json").read_text())
PRO, FLASH = "deepseek-v4-pro", "deepseek-flash"
PEAK = datetime(2026, 10, 5, 2, tzinfo=UTC)  # a Monday
BEGIN = "stable-tools run -- claude"
SECRET = "a private remark"
_serials = itertools.count()


class Chat:
    """Writes a transcript's lines, each as the child of the one before."""

    def __init__(self, model=PRO, cwd="/code/shop", time=PEAK, ids="reply"):
        self.model, self.cwd, self.time, self.ids = model, cwd, time, ids
        self.lines = []
        self.tip = None
        self.session = f"session{next(_serials)}"

    def add(self, kind, **fields):
        uuid = f"line{next(_serials)}"
        line = {"type": kind, "uuid": uuid, "parentUuid": self.tip, "cwd": self.cwd}
        line["sessionId"] = self.session
        self.lines.append({**line, "timestamp": self.time.isoformat(), **fields})
        self.tip = uuid
        return self

    def reply(self, prompt, cached, *blocks, output=0, reply_id=None):
        message = {
            "id": reply_id or f"{self.ids}{next(_serials)}",
            "model": self.model,
            "content": [{"type": "text", "text": SECRET}, *blocks],
            "usage": {
                "input_tokens": prompt - cached,
                "cache_read_input_tokens": cached,
                "output_tokens": output,
            },
        }
        return self.add("assistant", message=message)

    def result(self, call, content):
        block = {"type": "tool_result", "tool_use_id": call, "content": content}
        return self.add("user", message={"content": [block]})

    def load(self, prompt, cached):
        call = f"call{next(_serials)}"
        self.reply(prompt, cached, {"type": "tool_use", "id": call})
        return self.result(call, [{"type": "tool_reference", "tool_name": "Cron"}])

    def loads(self, *missed):
        """A load for each flag, which says whether the request after it misses."""
        self.reply(10_000, 0)
        for each in missed:
            self.load(10_000, 10_000).reply(10_000, 0 if each else 10_000)
        return self

    def shaped(self, prompt, cached, tools, system="Be kind."):
        shape = {"system": system, "tools": [{"name": name} for name in tools]}
        digest, request = str(shape), f"request{next(_serials)}"
        self.lines += [
            {"type": "api-request-shape", "shapeHash": digest, "shape": shape},
            {"type": "api-request", "shapeHash": digest, "id": request},
        ]
        self.reply(prompt, cached).lines[-1]["requestRef"] = request
        return self

    def wait(self, **duration):
        self.time += timedelta(**duration)
        return self


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path))
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path


@pytest.fixture
def save(folder):
    def write(lines, name="shop/session.jsonl"):
        path = folder / "projects" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        lines = getattr(lines, "lines", lines)
        path.write_text("".join(json.dumps(line) + "\n" for line in lines))
        return path

    return write


def audited(*arguments):
    return json.loads(run("audit", "--json", *arguments).stdout)


def causes():
    misses = audited()["costliest_misses"]
    return [[miss["cause"], *miss["other_causes"]] for miss in misses]


def closing_line():
    return run("audit").stdout.splitlines()[-1]


def real(folder, name):
    project = f"projects/-projects-{name}"
    shutil.copytree(REAL / project, folder / project)
    return audited("-n", 99)


@pytest.mark.parametrize("name", SERVED)
def test_real_totals_are_those_that_the_provider_counted(folder, name):
    """The session has a fork, a subagent, and several lines for each reply."""
    found = real(folder, name)
    prompts, hits = zip(*SERVED[name], strict=True)
    assert (found["requests"], found["damaged_lines"]) == (len(prompts), 0)
    assert found["cache_read_tokens"] == sum(hits)
    assert found["input_tokens"] == sum(prompts) - sum(hits)
    assert [each["project"] for each in found["projects"]] == [f"/projects/{name}"]


def test_the_claim_is_what_the_proxy_saved_in_the_same_real_session(folder):
    found = real(folder, "plain")
    assert {m["cause"]: m["preventable"] for m in found["costliest_misses"]} == {
        "load": "yes",
        "tools": "yes",
        "effort": "no",
        "system_prompt": "no",
        "model": "no",
    }
    plain, proxied = (sum(p - c for p, c in SERVED[n]) for n in ("plain", "proxied"))
    assert found["preventable_tokens"] == pytest.approx(plain - proxied, rel=0.05)
    assert "would have prevented 2 of 5 misses" in closing_line()
    assert closing_line().endswith(BEGIN)


def test_nothing_is_claimed_of_a_real_session_that_ran_through_the_proxy(folder):
    assert real(folder, "proxied")["misses"] == {
        "effort": 1,
        "system_prompt": 1,
        "model": 1,
    }
    assert "would not have helped" in closing_line()


def test_a_reply_counts_once_by_its_final_copy(save):
    chat = Chat().reply(0, 0, reply_id="a").reply(900, 800, output=7, reply_id="a")
    chat.reply(900, 800, output=2, reply_id="a")
    message = chat.lines[1]["message"]
    chat.add("progress", data={"message": chat.lines[1]})
    chat.add("user", message={"content": "Hi"}, toolUseResult=message)
    chat.add("assistant", message={**message, "id": "b", "model": "<synthetic>"})
    chat.add("assistant", message={**message, "id": "c"}, isApiErrorMessage=True)
    usage = {"input_tokens": None, "cache_creation_input_tokens": 50}
    chat.add("assistant", message={"id": "d", "model": PRO, "usage": usage})
    save(chat)
    save(chat, "shop/fork.jsonl")
    expected = {
        "requests": 2,
        "input_tokens": 100,
        "cache_read_tokens": 800,
        "cache_write_tokens": 50,
        "output_tokens": 7,
    }
    assert audited().items() >= expected.items()


def day(model=PRO, ids=None, early=None, usage=lambda prompt, cached: {}):
    """Eight replies of two calls each, with a result between. The fifth misses."""
    chat = Chat(model)
    for number in range(8):
        prompt = 20_000 + 1500 * number
        cached = 0 if number in (0, 4) else (prompt - 1500) // 64 * 64
        reply_id = next(ids) if ids else f"reply{next(_serials)}"
        for is_last in (False, True):
            call = f"call{next(_serials)}"
            block = {"type": "tool_use", "id": call}
            chat.reply(prompt, cached, block, output=60, reply_id=reply_id)
            counters = chat.lines[-1]["message"]["usage"]
            counters.update(usage(prompt, cached))
            if early and not is_last:
                counters.update(early(prompt), cache_read_input_tokens=0)
            chat.result(call, [{"type": "tool_reference"}] if number == 3 else "Done.")
    return chat


def estimate(prompt):
    return {"input_tokens": prompt * 2, "output_tokens": 1}


def zeros(_):
    return {"input_tokens": 0, "output_tokens": 0}


def reads_twice(prompt, cached):
    return {"input_tokens": prompt}


def reads_and_writes_twice(prompt, cached):
    return {"input_tokens": prompt, "cache_creation_input_tokens": prompt - cached}


@pytest.mark.parametrize("ids", [None, "a", "abc"])
@pytest.mark.parametrize(
    "quirk",
    [
        {},
        {"early": estimate},
        {"early": zeros},
        {"usage": reads_twice},
        {"usage": reads_and_writes_twice},
    ],
    ids=lambda quirk: "".join(each.__name__ for each in quirk.values()),
)
def test_a_gateways_way_of_counting_changes_no_figure(save, ids, quirk):
    for model in (PRO, "glm-5.3"):
        chat = day(model, ids and itertools.cycle(ids), **quirk)
        save(chat, f"shop/{model}.jsonl")
        save(chat.lines[:8], f"shop/fork-of-{model}.jsonl")
    expected = {
        "requests": 16,
        "prompt_tokens": 2 * 202_000,
        "cached_tokens": 2 * 146_816,
        "output_tokens": 16 * 60,
        "misses": {"load": 2},
        "preventable_tokens": 2 * 24_500,
    }
    found = audited()
    assert {key: found[key] for key in expected} == expected
    assert ("figures are corrected" in run("audit").stdout) == ("usage" in quirk)


@pytest.mark.parametrize(
    ("blank", "can_tell"),
    [
        (range(40), False),
        ([3], False),
        ([4], False),
        (range(5, 40), False),
        ([9], True),
    ],
)
def test_it_does_not_deny_a_miss_that_missing_counters_may_hide(save, blank, can_tell):
    chat = Chat()
    for number in range(40):
        tokens = 0 if number in blank else 10_000
        (chat.load if number == 3 else chat.reply)(tokens, tokens)
    save(chat)
    assert ("would not have helped" if can_tell else "cannot tell") in closing_line()
    assert f"{len(blank)} of 40 requests had no token counters" in run("audit").stdout


def note_in_the_history(confdir, session):
    confdir.mkdir(exist_ok=True)
    file = history.History(confdir / history.FILE_NAME)
    file.add(history.Row(0, "", PRO, 9, 0, 0, 1, 0, 0, "new", None, session=session))
    file.close()


def test_a_session_that_went_through_the_proxy_is_left_to_status(save, folder):
    proxied = Chat().loads(True)
    save(proxied)
    note_in_the_history(folder / ".mitmproxy", proxied.session)
    assert closing_line().startswith("3 of 3 requests already went through")
    assert closing_line().endswith("stable-tools status")
    assert audited("--confdir", folder / "elsewhere")["preventable_misses"] == 1

    save(Chat().loads(True), "shop/plain.jsonl")
    *_, note, answer = run("audit").stdout.splitlines()
    assert "3 of 6 requests" in note and note.endswith("stable-tools status")
    assert "would have prevented 1 of 2 misses" in answer


def test_a_history_that_cannot_be_read_is_named(save, folder):
    save(Chat().loads(True))
    (folder / history.FILE_NAME).write_text("not a database")
    done = run("audit", "--confdir", folder)
    assert history.FILE_NAME in done.stderr and done.stdout.endswith(f"{BEGIN}\n")


@pytest.mark.parametrize("model", [PRO, FLASH])
@pytest.mark.parametrize(
    ("prompt", "claimed"),
    [
        ("Today is 2 May.\nYou may push.", 1),
        ("Today is 1 May.\nUse tabs.\nYou may push.", 1),
        ("Today is 1 May.\nYou may not push.", 0),
        ("Today is 2 May.", 0),
    ],
)
def test_a_system_prompt_is_claimed_only_if_we_would_have_held_it(
    save, model, prompt, claimed
):
    first = [{"text": "Today is 1 May."}, {"text": "You may push."}]
    save(Chat(model).shaped(9000, 0, [], first).shaped(9000, 0, [], prompt))
    assert (causes(), audited()["preventable_misses"]) == ([["system_prompt"]], claimed)
    assert "push" not in run("audit").stdout + run("audit", "--json").stdout


@pytest.mark.parametrize(("model", "claimed"), [("glm-5.2", 0), ("glm-5.3", 1)])
def test_a_clock_in_a_tool_loop_is_not_claimed_where_a_note_drops_reasoning(
    save, model, claimed
):
    chat = Chat(model).shaped(9000, 0, [], "It is 09:01.")
    chat.lines[-1]["message"]["content"].append({"type": "tool_use", "id": "call"})
    save(chat.result("call", "Done.").shaped(9000, 0, [], "It is 09:02."))
    assert audited()["preventable_misses"] == claimed


@pytest.mark.parametrize(("lost", "found"), [(1000, []), (1001, [["unknown"]])])
def test_a_small_loss_is_a_miss_but_not_put_down_to_a_load(save, lost, found):
    save(Chat().load(100_000, 0).reply(101_000, 100_000 - lost))
    assert causes() == found


def test_links_that_lead_in_a_circle_end(save):
    project = save(Chat().loads(True)).parent
    for name in ("a", "b", "c"):
        (project / name).symlink_to(project.parent)
    found = audited()
    assert (found["transcripts"], found["unreadable"]) == (1, [])


@pytest.mark.parametrize(("cached", "lost"), [(8744, 0), (8743, 1257)])
def test_the_threshold_of_a_miss(save, cached, lost):
    save(Chat().load(10_000, 0).reply(12_000, cached))
    found = audited()
    assert (found["load_misses"], found["load_miss_tokens"]) == (bool(lost), lost)


def test_a_load_counts_though_its_result_is_off_the_chain(save):
    chat = Chat().load(10_000, 0)
    chat.tip = chat.lines[0]["uuid"]
    save(chat.result("parallel", "Done.").reply(12_000, 0))
    assert causes() == [["load"]]


def test_a_load_and_then_another_model_is_a_switch(save):
    chat = Chat().load(10_000, 0)
    chat.model = FLASH
    save(chat.reply(8000, 0))
    found = audited()
    assert (causes(), found["load_misses"]) == ([["model"]], 0)
    assert found["missed_tokens"] == 8000


def test_a_search_with_no_match_is_no_load(save):
    chat = Chat().reply(10_000, 0, {"type": "tool_use", "id": "search"})
    text = [{"type": "text", "text": '{"type": "tool_reference"}'}]
    save(chat.result("search", text).reply(12_000, 0))
    assert causes() == [["unknown"]]
    assert "would not have helped" in closing_line()


def test_a_rewind_is_compared_with_the_request_that_it_branches_from(save):
    chat = Chat().reply(10_000, 0)
    branch = chat.tip
    chat.load(50_000, 10_000).tip = branch
    save(chat.reply(50_000, 10_000))
    assert causes() == []


def test_nothing_is_compared_across_a_compaction_or_a_request_without_counters(save):
    chat = Chat().load(10_000, 0).add("system", subtype="compact_boundary")
    save(chat.load(10_000, 0).load(0, 0).reply(10_000, 0))
    assert (audited()["requests"], causes()) == (4, [])


@pytest.mark.parametrize("cut", [1, 2, 3])
@pytest.mark.parametrize("names", ["ab", "ba"])
def test_a_chain_may_cross_files_in_either_order(save, cut, names):
    chat = Chat().load(10_000, 0).add("user").reply(0, 0, reply_id="a")
    lines = chat.reply(12_000, 0, reply_id="a").lines
    save(lines[:cut], f"shop/{names[0]}.jsonl")
    save(lines[cut:], f"shop/{names[1]}.jsonl")
    assert audited()["load_miss_tokens"] == 10_000


def test_a_parent_is_found_however_far_back_it_is(save, monkeypatch):
    monkeypatch.setattr(transcripts, "_BATCH_BYTES", 2)
    monkeypatch.setattr(transcripts, "_RECENT_IDS", 0)
    save(Chat().loads(True, False, True))
    assert audited()["load_miss_tokens"] == 20_000


def test_lines_that_lead_in_a_circle_end(save):
    chat = Chat().add("attachment").add("attachment").reply(10_000, 0)
    chat.lines[0]["parentUuid"] = chat.lines[1]["uuid"]
    save(chat)
    assert (audited()["requests"], causes()) == (1, [])


@pytest.mark.parametrize(
    ("model", "minutes", "cause"),
    [(PRO, 30, "unknown"), (PRO, 180, "pause"), ("glm-5.3", 30, "pause")],
)
def test_a_pause_is_blamed_only_past_the_providers_own_time(
    save, model, minutes, cause
):
    save(Chat(model).reply(10_000, 0).wait(minutes=minutes).reply(12_000, 0))
    assert causes() == [[cause]]


def test_a_shorter_prompt_costs_only_what_was_read_again(save):
    save(Chat().reply(90_000, 0).reply(40_000, 40_000).reply(20_000, 5000))
    assert (causes(), audited()["missed_tokens"]) == ([["shortened"]], 15_000)


@pytest.mark.parametrize(
    ("chat", "expected"),
    [
        (Chat().load(9000, 0).wait(hours=5).reply(9000, 0), ["load", "pause"]),
        (Chat().load(9000, 0).reply(3000, 0), ["load", "shortened"]),
        (Chat().shaped(9000, 0, ["Bash"]).shaped(9000, 0, ["Bash", "New"]), ["tools"]),
        (
            Chat()
            .shaped(9000, 0, ["ToolSearch"])
            .shaped(9000, 0, ["ToolSearch", "New"], "Be brief."),
            ["system_prompt", "tools"],
        ),
    ],
)
def test_a_miss_that_would_have_happened_anyway_is_not_claimed(save, chat, expected):
    save(chat)
    assert (causes(), audited()["preventable_misses"]) == ([expected], 0)


@pytest.mark.parametrize(
    ("chat", "claimed", "words"),
    [
        (Chat().loads(True), 1, f"To begin: {BEGIN}"),
        (Chat("z-ai/GLM-5.3").loads(True), 1, f"To begin: {BEGIN}"),
        (Chat().loads(True).reply(10**7, 10_000), 1, "under 1% of the spend"),
        (Chat().loads(False, False), 0, "would not have helped: no miss was found"),
        (Chat().loads(True, False, False), 0, "would not have helped"),
        (Chat(FLASH).loads(True), 0, "only if you reach deepseek-flash through"),
        (Chat(FLASH).loads(True, True), 2, f"To begin: {BEGIN}"),
        (Chat("claude-opus-4-6", ids="msg_01").loads(True), 0, "not have helped"),
        (Chat("claude-opus-4-6").loads(True), 0, "only if GLM or V4 Pro answered"),
        (Chat("glm-4-9b").loads(True), 0, "only if you turn the wrapper on"),
        (Chat("kimi-k3").loads(True), 0, "only if you select kimi-k3"),
        (
            Chat().reply(9000, 0).reply(9000, 0).load(9000, 0).reply(9000, 0),
            0,
            "cannot tell whether",
        ),
    ],
)
def test_the_closing_line_is_true_of_the_route(save, chat, claimed, words):
    save(chat)
    assert audited()["preventable_misses"] == claimed
    assert words in closing_line()


def test_one_stray_miss_is_not_claimed_where_flash_defers_tools_itself(save):
    save(Chat(FLASH).loads(False, False))
    save(Chat(FLASH).loads(True), "shop/other.jsonl")
    assert "would not have helped" in closing_line()


def test_each_request_is_priced_at_its_own_time_and_since_narrows(save):
    million = 10**6
    chat = Chat().load(million, 0).wait(hours=2)
    save(chat.reply(2 * million, million // 2, output=million))
    off_peak = (1.5 * 1.32 + 0.5 * 0.044 + 3.96) / 2
    assert audited()["spent_usd"] == pytest.approx(1.32 + off_peak)
    found = audited("--since", "2026-10-05T03:00Z")
    assert (found["requests"], found["spent_usd"]) == (1, pytest.approx(off_peak))
    assert found["preventable_usd"] == pytest.approx(0.5 * (1.32 - 0.044) / 2)
    assert "No request since" in run("audit", "--since", "2026-10-09").stdout


def test_a_model_with_no_price_gets_tokens_and_no_money(save):
    save(Chat("kimi-k3").loads(True))
    found = audited()
    assert (found["spent_usd"], found["missed_tokens"]) == (None, 10_000)
    text = run("audit").stdout
    assert "$" not in text and "no known price (see --price): kimi-k3" in text
    assert audited("--price", "kimi=0/100")["spent_usd"] == pytest.approx(2)


def test_many_projects_and_misses_fit_one_screen(save):
    for number in range(40):
        chat = Chat(cwd=f"/code/{'long/' * 30}p{number}").loads(*[True] * number)
        save(chat, f"p{number}/session.jsonl")
    *tables, _ = lines = run("audit").stdout.splitlines()
    assert len(lines) <= 24 and max(map(len, tables)) <= 80
    assert lines[3].split()[0].endswith("/p39")
    assert lines[8].split()[:3] == ["35", "others", f"{35**2:,}"]
    assert len(audited()["projects"]) == 40


def test_a_project_is_named_by_its_top_directory(save):
    save(Chat(cwd="/code/shop/src").reply(1, 0), "shop/a/subagents/agent-1.jsonl")
    save(Chat().reply(1, 0))
    [project] = audited()["projects"]
    assert (project["project"], project["requests"]) == ("/code/shop", 2)


@pytest.mark.parametrize(
    "damage",
    [
        b'{"type": "assistant", "mess',
        b"\x00\x00",
        b"\xff\xfe",
        b"null",
        b"[" * 100_000,
        b'{"type": "assistant", "message": "text"}',
        b'{"type": "user", "uuid": [], "message": {"content": ""}}',
        b'{"type": "assistant", "message": {"id": 5}}',
        b'{"type":"assistant","message":{"id":"x","usage":{"input_tokens":"5"}}}',
        b'{"type":"assistant","message":{"id":"x","usage":{"output_tokens":-5}}}',
    ],
    ids=lambda damage: ascii(damage[-20:]),
)
def test_a_damaged_line_is_skipped_and_counted(save, damage):
    path = save(Chat().loads(True))
    first, rest = path.read_bytes().split(b"\n", 1)
    path.write_bytes(b"\n".join([first, damage, b"", rest]))
    found = audited()
    assert (found["requests"], found["load_misses"]) == (3, 1)
    assert run("audit").stderr == "Skipped 1 damaged line.\n"


def test_a_file_gives_the_same_result_however_it_was_saved(save):
    path = save(Chat().loads(True))
    clean = audited()
    text = path.read_text().replace(SECRET, "half an emoji: \\ud83d")
    path.write_text(text.rstrip(), encoding="utf-8-sig", newline="\r\n")
    assert audited() == clean


@pytest.mark.parametrize("time", [None, "soon", "9999-12-31T23:59:59-12:00"])
def test_a_request_with_no_usable_time_takes_that_of_the_one_before(save, time):
    chat = Chat().loads(True)
    chat.lines[-1]["timestamp"] = time
    save(chat)
    [miss] = audited()["costliest_misses"]
    assert datetime.fromisoformat(miss["time"]) == PEAK


def test_it_shows_names_as_text_and_no_conversation(save):
    name = "[b]{0}\x1b[2J\ud83d"
    save(Chat(name, cwd=name).loads(True))
    text = run("audit", color=True).stdout
    assert text.count("[b]{0}\\x1b[2J\\ud83d") == 4 and "\x1b" not in text
    assert SECRET not in text + run("audit", "--json").stdout


def test_it_changes_nothing_and_opens_no_socket(save, folder, monkeypatch):
    path = save(Chat().loads(True))
    before = (list(folder.rglob("*")), path.read_bytes())
    monkeypatch.delattr(socket, "socket")
    assert audited()["requests"] == 3
    assert (list(folder.rglob("*")), path.read_bytes()) == before


def test_it_looks_in_both_usual_places_and_says_where(folder, monkeypatch):
    monkeypatch.delenv("CLAUDE_CONFIG_DIR")
    places = [folder / ".claude/projects", folder / ".config/claude/projects"]
    done = run("audit")
    assert done.exit_code == 0 and f"{places[0]} or {places[1]}" in done.stdout
    assert audited()["requests"] == 0
    for place, name in zip(places, SERVED, strict=True):
        place.mkdir(parents=True)
        (place / name).symlink_to(REAL / "projects" / f"-projects-{name}")
    assert audited()["requests"] == sum(map(len, SERVED.values()))


def test_a_file_that_cannot_be_read_is_named_and_the_rest_are_read(save):
    path = save(Chat().loads(True))
    (path.parent / "broken.jsonl").symlink_to("/proc/self/mem")  # reading it fails
    assert audited()["requests"] == 3
    assert "broken.jsonl (Input/output error)" in run("audit").stderr


def test_it_does_not_load_mitmproxy():
    code = (
        "import sys; from mitm_stable_tools.cli.main import main; "
        "main(['audit'], standalone_mode=False); sys.exit('mitmproxy' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
