import re

import pytest

from mitm_stable_tools.core.reply.report import Usage
from mitm_stable_tools.explain import words
from mitm_stable_tools.explain.verdict import Cause, Remedy, Verdict
from tests.support import dialects
from tests.support.caching import SYSTEM, Talk, full_hit, no_counters, no_hit
from tests.support.rewriting import Rewriting
from tests.support.wire import (
    FIRST,
    LOADED,
    calling,
    reply,
    request,
    result,
    said,
    system,
    tool,
    user,
)

TOOLS = [tool("A"), tool("B")]
REMINDER = "<system-reminder>\nNote.\n</system-reminder>"
HIT = Usage(prompt=5000, cached=4992)
MISS = Usage(prompt=5000, cached=1000)
OFF = dict.fromkeys(
    ["hold_tools", "system_in_place", "drop_billing_line", "split_system"], False
)
each_wire = pytest.mark.parametrize("dialect", dialects.ALL, ids=lambda each: each.name)


def step(number):
    call = calling((f"c{number}", "A", {"a": number, "b": 2}))
    return [
        {**call, "reasoning_content": f"Hm {number}."},
        result(f"c{number}", f"out {number} " * 99),
    ]


HISTORY = [
    system(),
    user(),
    *step(1),
    said(),
    user("on" + REMINDER),
    *step(2),
    *step(3),
]
NEXT = [*HISTORY, *step(4)]
BEFORE = [HISTORY[:length] for length in (2, 4, 6, 8, 10)]


def after_history(
    body,
    usage=HIT,
    dialect=dialects.Chat,
    model="deepseek-flash",
    rewrite=None,
    **extra,
):
    rewrite = rewrite or Rewriting(**OFF)
    for history in BEFORE:
        assert not rewrite.verdict(
            dialect.request(request(history, TOOLS, model, **extra)), HIT
        ).is_miss
    return rewrite.sentence(
        dialect.request(
            {**body, "model": body["model"].replace("deepseek-flash", model)}
        ),
        usage,
    )


def edited(at, **change):
    return request([*NEXT[:at], {**NEXT[at], **change}, *NEXT[at + 1 :]], TOOLS)


CHANGES = [
    (
        request(NEXT, [*TOOLS, tool("C")]),
        "tool C was added;",
        "stable_tools_hold_tools=true",
    ),
    (request(NEXT, TOOLS[:1]), "tool B was removed;", "hold_tools"),
    (
        request(NEXT, [tool("A", "New."), tool("B", "New.")]),
        "tool A changed (and 1 more)",
        "hold_tools",
    ),
    (request(NEXT, TOOLS[::-1]), "tools were reordered", "hold_tools"),
    (
        request(NEXT, TOOLS, "glm-5.3"),
        "the model changed from deepseek-flash to glm-5.3",
        "keep it the same",
    ),
    (
        edited(0, content="Other."),
        "the system prompt changed",
        "stable_tools_pin_system=true",
    ),
    (edited(1, content="edited"), "changed;", ""),
    (
        edited(2, reasoning_content=None),
        "reasoning was dropped from",
        "send reasoning back",
    ),
    (
        edited(2, reasoning_content="Other."),
        "reasoning was changed in",
        "send reasoning back",
    ),
    (edited(3, content="[cleared]"), "result was cleared", ""),
    (edited(9, content="[cleared]"), "result was cleared", ""),
    (edited(5, content="on"), "a reminder was moved", ""),
    (
        edited(2, **calling(("c1", "A", {"b": 2, "a": 1}))),
        "keys of a call's arguments were reordered",
        "",
    ),
    (request([*NEXT[:2], *NEXT[4:]], TOOLS), "was dropped from the history", ""),
    (request([NEXT[0], *NEXT[5:]], TOOLS), "was dropped from the history", ""),
]


@each_wire
@pytest.mark.parametrize(
    ("body", "cause", "remedy"), CHANGES, ids=[each[1] for each in CHANGES]
)
def test_each_change_is_named_with_its_cost_and_remedy(dialect, body, cause, remedy):
    what, cost, *advice = after_history(body, MISS, dialect).split("; ", 2)
    assert what.startswith("cache break: ")
    assert cause in what + ";"
    assert 0 < int(re.sub(r"\D", "", cost)) <= 4000  # less what it leaves out
    assert remedy in "".join(advice)
    assert bool(advice) == bool(remedy)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (edited(1, content="edited"), "message 2 changed;"),
        (edited(3, content="[cleared]"), "message 4 changed:"),
        (edited(2, reasoning_content=None), "reasoning was dropped from message 3;"),
        (
            request([*NEXT[:2], *NEXT[4:]], TOOLS),
            "message 3 was dropped from the history (and 1 more);",
        ),
        (
            request(NEXT, TOOLS, reasoning_effort="low"),
            "the reasoning setting reasoning_effort changed;",
        ),
        (
            request(NEXT, TOOLS, thinking={"type": "disabled"}),
            "the reasoning setting thinking changed;",
        ),
        (request(NEXT, TOOLS, tool_choice="none"), "tool_choice changed"),
        (request(NEXT, []), "all tools were dropped"),
        (
            request(NEXT, TOOLS[:1], reasoning_effort="ultra"),
            "the reasoning setting reasoning_effort changed (also: tool removed)",
        ),
    ],
)
def test_places_and_settings(body, cause):
    assert after_history(body, None).startswith(f"cache break: {cause}")


def test_with_no_counters_the_cost_is_estimated_from_the_place():
    def tokens(at):
        sentence = after_history(edited(at, content="[cleared]" + "." * 500), None)
        return int(sentence.partition("about ")[2].split()[0].replace(",", ""))

    assert tokens(3) > tokens(7) > tokens(9) > 100


@pytest.mark.parametrize(
    ("body", "model"),
    [
        (request(NEXT, TOOLS, reasoning_effort="high"), "deepseek-flash"),
        (request(NEXT, TOOLS, reasoning_effort="low"), "glm-4.7"),
        (request(NEXT, TOOLS, tool_choice="auto", temperature=1), "deepseek-flash"),
        (request(NEXT, TOOLS, user_id="u"), "glm-5.3"),
        (
            edited(0, content="x-anthropic-billing-header: cch=1;\nYou are an agent."),
            "deepseek-flash",
        ),
        (
            edited(
                1,
                content=[
                    {
                        "type": "text",
                        "text": "hello",
                        "cache_control": {"type": "ephemeral"},
                    }
                ],
            ),
            "glm-5.3",
        ),
        (edited(2, **calling(("other", "A", '{"a":1,"b":2}'))), "deepseek-flash"),
        (request([*NEXT, system("Plan.")], TOOLS), "deepseek-flash"),
    ],
)
def test_what_the_provider_does_not_see_is_no_break(body, model):
    assert after_history(body, HIT, model=model) == "prefix intact"


def test_what_only_some_providers_see():
    billed = edited(0, content="x-anthropic-billing-header: cch=1;\nYou are an agent.")
    assert "billing line" in after_history(billed, None, model="glm-5.3")
    later = request([*NEXT, system("Plan.")], TOOLS)
    assert "message 13 is a system message" in after_history(
        later,
        None,
        model="deepseek-v4-pro",
        rewrite=Rewriting(host="api.deepseek.com", **OFF),
    )
    # Elsewhere it depends on the next hop, so only the counters can tell.
    in_front = {"dialect": dialects.Messages, "model": "deepseek-v4-pro"}
    assert after_history(later, HIT, **in_front) == "prefix intact"
    assert "stable_tools_system_in_place=true" in after_history(later, MISS, **in_front)


def test_a_load_that_the_provider_defers_itself_is_no_break():
    rewrite = Rewriting(host="api.deepseek.com")
    rewrite.verdict(dialects.Messages.request(FIRST))
    assert (
        rewrite.sentence(dialects.Messages.request(LOADED, ["Cron"])) == "prefix intact"
    )
    assert not rewrite.summary.prevented


@pytest.mark.parametrize(
    ("prefix", "thinking", "usage", "remedy"),
    [
        ("/api/paas/v4", None, None, Remedy.KEEP_THINKING),
        ("/api/paas/v4", None, HIT, None),
        ("/api/paas/v4", {"clear_thinking": False}, None, None),
        ("/api/coding/paas/v4", None, None, None),
        (
            "/api/coding/paas/v4",
            {"clear_thinking": True},
            MISS,
            Remedy.CLEAR_THINKING_OFF,
        ),
        ("/unknown", None, None, None),
        ("/unknown", None, MISS, Remedy.KEEP_THINKING),
    ],
)
def test_glm_clearing_its_reasoning(prefix, thinking, usage, remedy):
    rewrite = Rewriting(host="api.z.ai", prefix=prefix)
    rewrite.verdict(request(HISTORY[:4], TOOLS, "glm-5.3", thinking=thinking), HIT)
    verdict = rewrite.verdict(
        request(HISTORY[:6], TOOLS, "glm-5.3", thinking=thinking), usage
    )
    if remedy:
        assert (verdict.cause, verdict.place, verdict.remedy) == (
            Cause.THINKING_CLEARED,
            "message 3",
            remedy,
        )
    else:
        assert verdict.cause is Cause.INTACT


@pytest.mark.parametrize(
    ("histories", "expected"),
    [
        ([HISTORY, [*HISTORY, said(), user("suggest")], NEXT], Cause.INTACT),
        (
            [
                HISTORY,
                NEXT,
                [*NEXT, said(), user()],
                [*HISTORY, said(), user("rewound")],
            ],
            Cause.INTACT,
        ),
        ([HISTORY, HISTORY], Cause.INTACT),
        ([HISTORY, [system(), user("Summary"), said(), user()]], Cause.NEW),
        ([HISTORY, [system(), user("Summary"), *NEXT[8:]]], Cause.NEW),
        ([HISTORY[:2], [system("Subagent."), user()]], Cause.NEW),
    ],
)
def test_forks_rewinds_retries_and_new_conversations(histories, expected):
    rewrite = Rewriting()
    causes = [rewrite.verdict(request(history, TOOLS)).cause for history in histories]
    assert causes[-1] is expected


@pytest.mark.parametrize(
    ("host", "model", "pause", "is_blamed"),
    [
        ("api.deepseek.com", "deepseek-flash", 360, False),
        ("api.deepseek.com", "deepseek-flash", 3 * 3600, True),
        ("gateway.invalid", "deepseek-flash", 360, False),
        ("api.z.ai", "glm-5.3", 700, False),
        ("api.z.ai", "glm-5.3", 2400, True),
    ],
)
def test_a_pause_is_blamed_only_if_it_outlasts_the_cache(host, model, pause, is_blamed):
    rewrite = Rewriting(host=host)
    rewrite.verdict(request(HISTORY, TOOLS, model), HIT)
    sentence = rewrite.sentence(request(NEXT, TOOLS, model), MISS, now=pause)
    assert sentence.startswith("prefix intact, but the provider missed")
    assert "; about 4,000 tokens read again" in sentence
    assert ("after a pause of" in sentence) == is_blamed


def test_a_miss_at_another_upstream():
    rewrite = Rewriting()
    rewrite.verdict(request(HISTORY, TOOLS), HIT, "A")
    assert rewrite.sentence(request(NEXT, TOOLS), MISS, "B") == (
        "prefix intact, but the provider missed, served by B, before by A; about "
        "4,000 tokens read again; remedy: have the gateway keep to one upstream"
    )


def test_the_id_and_the_last_request_survive_a_restart_and_an_edited_opening(tmp_path):
    ids = set()
    verdicts = []
    cleared = edited(3, content="[cleared]")
    for body in (request(HISTORY[:8], TOOLS), request(HISTORY, TOOLS), cleared):
        rewrite = Rewriting(tmp_path / "ledger")
        verdicts.append(rewrite.verdict(body).cause)
        ids.add(rewrite.summary.conversation)
    rewrite.verdict(
        request([system(), user("edited"), *cleared["messages"][2:], *step(5)], TOOLS)
    )
    assert verdicts == [Cause.NEW, Cause.INTACT, Cause.RESULT_CLEARED]
    assert ids == {rewrite.summary.conversation}
    rewrite.verdict(request([system(), user("other")], TOOLS))
    assert rewrite.summary.conversation not in ids


def test_counters_that_never_show_a_hit_are_doubted():
    rewrite = Rewriting(host="api.deepseek.com")
    nothing = Usage(prompt=5000, cached=0)
    verdicts = [rewrite.verdict(request(each, TOOLS), nothing) for each in BEFORE[:3]]
    assert [each.remedy for each in verdicts[1:]] == [
        Remedy.NONE,
        Remedy.CHECK_COUNTERS,
    ]


@each_wire
@pytest.mark.parametrize("body", [each[0] for each in CHANGES])
def test_counters_that_show_a_hit_outrank_any_change(dialect, body):
    assert after_history(body, HIT, dialect) == "prefix intact"


def test_a_small_prompt_that_hit_nothing_is_no_hit():
    rewrite = Rewriting()
    rewrite.verdict(request(HISTORY, TOOLS), Usage(prompt=200, cached=0))
    verdict = rewrite.verdict(edited(0, content="Other."), Usage(prompt=220, cached=0))
    assert verdict.cause is Cause.SYSTEM_PROMPT


@each_wire
@pytest.mark.parametrize("restarts", [False, True])
def test_a_switch_back_costs_only_what_the_other_model_read(
    dialect, restarts, tmp_path
):
    talk = Talk(dialect, tmp_path / "ledger").send().steps(2)
    talk.turn("Suggest something.").send()  # a fork
    talk.history[-1] = user("Go on.")
    talk.model = "deepseek-v4-pro"
    assert talk.send().cause is Cause.MODEL
    talk.steps(1).model = "deepseek-flash"
    if restarts:
        talk.restart()
    assert talk.step().send().cause is Cause.MODEL
    assert talk.last.finding.tokens == pytest.approx(500, rel=0.2)  # one step


def test_a_switch_back_to_a_model_that_saw_little_of_it_is_a_miss():
    talk = Talk().send()
    talk.model = "deepseek-v4-pro"
    talk.steps(9).model = "deepseek-flash"
    assert talk.step().send().cause is Cause.MODEL


@each_wire
@pytest.mark.parametrize(
    ("reported", "cause"),
    [(no_hit, Cause.CACHE_KEY), (full_hit, Cause.INTACT), (no_counters, Cause.INTACT)],
)
def test_a_changed_cache_key_is_named_if_it_missed(dialect, reported, cause):
    talk = Talk(dialect)
    talk.fields = {"prompt_cache_key": "one"}
    talk.send().steps(1).fields = {"prompt_cache_key": "two"}
    assert talk.step().send(reported).cause is cause
    assert "remedy" not in talk.last.verdict


@pytest.mark.parametrize(
    ("dialect", "effort"),
    [
        (dialects.Chat, lambda level: {"reasoning_effort": level}),
        (dialects.Chat, lambda level: {"reasoning": {"effort": level}}),
        (dialects.Messages, lambda level: {"output_config": {"effort": level}}),
        (dialects.Responses, lambda level: {"reasoning": {"effort": level}}),
    ],
)
@pytest.mark.parametrize("model", ["deepseek-flash", "glm-5.3", "glm-5.2"])
def test_effort_from_high_to_ultra(dialect, effort, model):
    talk = Talk(dialect)
    talk.model = model
    talk.fields = effort("high")
    talk.send().fields = effort("ultra")
    assert talk.step().send(no_hit).cause is Cause.REASONING_SETTING


@pytest.mark.parametrize(
    ("host", "cause"),
    [("api.deepseek.com", Cause.USER_ID), ("gateway.invalid", Cause.INTACT)],
)
def test_user_id_is_known_to_matter_only_at_a_host_that_caches_by_it(host, cause):
    talk = Talk(host=host).send()
    talk.fields = {"user_id": "other"}
    assert talk.step().send(no_counters).cause is cause
    assert "remedy" not in talk.last.verdict


@pytest.mark.parametrize(
    ("as_string", "cause"), [(True, Cause.BILLING_LINE), (False, Cause.INTACT)]
)
def test_deepseek_reads_the_billing_line_of_a_string_system(as_string, cause):
    rewrite = Rewriting(host="api.deepseek.com", drop_billing_line=False)
    for history in (HISTORY, NEXT):
        body = dialects.Messages.request(request(history, TOOLS, "deepseek-v4-pro"))
        text = f"x-anthropic-billing-header: cch={len(history)};\nYou are an agent."
        body["system"] = text if as_string else [{"type": "text", "text": text}]
        verdict = rewrite.verdict(body)
    assert verdict.cause is cause


@each_wire
@pytest.mark.parametrize("context", [REMINDER, "A hook says: lint first."])
@pytest.mark.parametrize("host", ["api.deepseek.com", "gateway.invalid"])
def test_a_hooks_context_that_leaves_a_result_is_no_cleared_result(
    dialect, context, host
):
    talk = Talk(dialect, host=host).send().step()
    output = talk.history[-1]["content"] + " \n"
    talk.history[-1]["content"] = f"{output}\n\n{context}"
    talk.send().steps(2)
    talk.history[3]["content"] = output
    talk.history.insert(4, system("Lint first."))
    assert talk.turn().send().cause is Cause.REMINDER_MOVED


def test_trimmed_white_space_is_no_reordering_of_keys():
    talk = Talk().send().turn(answer="Done.\n").send().steps(1)
    talk.history[2] = said("Done.")
    assert talk.step().send().cause is Cause.MESSAGE_CHANGED


def reads_twice(usage):
    return Usage(prompt=usage.prompt + usage.cached, cached=usage.cached)


def writes_twice(usage):
    written = usage.prompt - usage.cached
    return Usage(prompt=usage.prompt + written, cached=usage.cached, written=written)


def zero_left_out(usage):
    return Usage(prompt=usage.prompt, cached=usage.cached or None)


@pytest.mark.parametrize("reported", [reads_twice, writes_twice, zero_left_out])
def test_a_gateways_counters_are_corrected_on_evidence_and_marked(reported):
    talk = Talk(dialects.Messages).send(reported)
    for steps in (8, 1, 1, 20):
        for _ in range(steps):
            talk.step()
        assert talk.send(reported).cause is Cause.INTACT
    assert talk.last.usage.prompt == talk.usage.prompt
    is_marked = "tokens (corrected);" in talk.last.line()
    assert is_marked == (reported is not zero_left_out)

    before = talk.usage.prompt
    talk.cache.prompts.clear()
    assert talk.step().send(reported).cause is Cause.PROVIDER
    assert (talk.last.finding.tokens, talk.last.usage.cached) == (before, 0)
    assert talk.last.corrected == (reported is not reads_twice)


@pytest.mark.parametrize("host", ["api.deepseek.com", "gateway.invalid"])
def test_honest_counters_stay_however_dense_the_text(host):
    talk = Talk(dialects.Messages, host=host).send()
    dense = Usage(prompt=talk.usage.prompt * 3, cached=talk.usage.prompt)
    talk.step().send(lambda _: dense)
    assert (talk.cause, talk.last.usage) == (Cause.INTACT, dense)


@pytest.mark.parametrize("host", ["api.deepseek.com", "localhost"])
def test_a_next_hop_that_we_do_not_know_is_suspected(host):
    talk = Talk(host=host).send().step().send(no_hit)
    assert ("Stand behind it" in talk.last.verdict) == (host == "localhost")


def test_a_loss_of_over_a_thousand_tokens_is_a_miss_in_any_prompt():
    talk = Talk().send().turn("Read this. " * 20_000).send()
    talk.step().send(
        lambda usage: Usage(prompt=usage.prompt, cached=usage.cached - 1500)
    )
    assert (talk.cause, talk.last.finding.tokens) == (Cause.PROVIDER, 1500)


@each_wire
@pytest.mark.parametrize(
    ("at", "entry"),
    [
        (-3, user("Read it, please.")),
        (-2, calling(("call_a1b2c3d4e5f6", "A", {"path": "b.py"}))),
        (
            -2,
            calling(("call_a1b2c3d4e5f6", "A", {"path": "a.py"})) | {"content": "So."},
        ),
    ],
)
def test_an_edit_ahead_of_a_long_result_costs_that_result(dialect, at, entry):
    talk = Talk(dialect).send().steps(1).turn("Read it all.").send()
    talk.history += [
        calling(("call_a1b2c3d4e5f6", "A", {"path": "a.py"})),
        result("call_a1b2c3d4e5f6", "A line of it. " * 2000),
    ]
    before = talk.send().usage.prompt
    talk.history[at] = entry
    finding = talk.send().last.finding
    assert finding.is_break
    assert finding.tokens == pytest.approx(before - talk.usage.cached, rel=0.1)


@each_wire
def test_results_that_changed_places_were_not_cleared(dialect):
    talk = Talk(dialect).send()
    results = [result("a", "Long. " * 600), result("b", "Short. " * 100)]
    talk.history += [calling(("a", "A", {}), ("b", "B", {})), *results]
    talk.send().steps(1).history[3:5] = results[::-1]
    assert talk.turn().send().cause is Cause.MESSAGES_REORDERED


@each_wire
@pytest.mark.parametrize(
    ("pasted", "cause"),
    [(slice(None), Cause.HISTORY_PASTED), (slice(1), Cause.NEW), (slice(0), Cause.NEW)],
    ids=["a summary", "a title", "a fetched page"],
)
def test_a_history_pasted_into_one_message(dialect, pasted, cause):
    talk = Talk(dialect).send()
    for number in range(4):
        talk.turn(
            f"Now see to shelf {number} of the shed, and say what is on it. " * 50
        )
        talk.send()
    texts = [f"[{each['role']}]: {each['content']}" for each in talk.history[1:]]
    quoted = "\n".join(texts[pasted]) + "Words of some other page, at length. " * 20
    talk.tools = []
    talk.history = [system("You write short texts."), user(quoted)]
    assert talk.send().cause is cause


@pytest.mark.parametrize("dialect", dialects.WRAPPING, ids=lambda each: each.name)
@pytest.mark.parametrize(
    ("sent_back", "hits", "cause"),
    [
        ({"b": 2, "a": 1}, [False], Cause.REPLY_ALTERED),
        ({"a": 1, "b": 2}, [False], Cause.PROVIDER),
        ({"b": 2, "a": 1}, [True, False], Cause.PROVIDER),
    ],
)
def test_a_call_that_the_agent_sends_back_altered(dialect, sent_back, hits, cause):
    talk = Talk(dialect)
    for number, hit in enumerate([False, *hits]):
        exchange = talk.begin()
        counted = talk.cache.count(talk.body)
        exchange.answered(200)
        exchange.feed(b"".join(dialect.reply((f"c{number}", "A", '{"a":1,"b":2}'))))
        exchange.flush()
        usage = counted if hit else no_hit(counted)
        exchange.reply.counters = lambda usage=usage: (usage, "")
        finding = exchange.end(now=0).finding
        talk.history += [
            calling((f"c{number}", "A", sent_back)),
            result(f"c{number}", "ok"),
        ]
    assert finding.cause is cause


def edit_system(talk):
    talk.history[0] = system(SYSTEM.replace("an agent", "a helper"))


def edit_system_and_history(talk):
    edit_system(talk)
    talk.history[1] = user("Other. " * 100)


def lengthen_system(talk):
    talk.history[0] = system("A line.\n" * 5001)


@each_wire
@pytest.mark.parametrize(
    "edit", [edit_system, edit_system_and_history, lengthen_system]
)
def test_pin_system_is_advised_exactly_where_it_helps(dialect, edit):
    def after_edit(**options):
        talk = Talk(dialect, **options).send().steps(2)
        edit(talk)
        return talk.step().send().last.finding

    is_advised = after_edit().remedy is Remedy.PIN_SYSTEM
    helps = not after_edit(pin_system=True).is_miss
    assert is_advised == helps == (edit is edit_system)


@pytest.mark.parametrize("drops", [True, False])
def test_a_session_id_in_user_id_has_our_option_as_its_remedy(drops):
    talk = Talk(dialects.Messages, host="api.deepseek.com", drop_session_id=drops)
    talk.model = "deepseek-v4-pro"
    for session in "st":
        fields = f'{{"device_id":"d","account_uuid":"","session_id":"{session}"}}'
        talk.fields = {"metadata": {"user_id": fields}}
        talk.step().send(no_counters)
    assert talk.last.finding.remedy is (
        Remedy.NONE if drops else Remedy.DROP_SESSION_ID
    )
    assert talk.last.finding.is_miss != drops


@pytest.mark.parametrize(
    ("cause", "remedy"),
    [
        ("user_id", "keep_setting"),
        ("result_cleared", "keep_history"),
        ("message_changed", "report_to_agent"),
        ("provider", "shorter_pause"),
        ("tools_dropped", "none"),
    ],
)
def test_a_stored_remedy_that_is_none_still_opens_and_says_nothing(cause, remedy):
    verdict = Verdict.model_validate({"cause": cause, "remedy": remedy, "tokens": 5})
    assert words.remedy(verdict) == ""
    assert words.sentence(verdict).endswith("5 tokens read again")


def test_every_cause_has_words():
    assert len({words.title(cause) for cause in Cause}) == len(Cause)


@pytest.mark.parametrize("usage", [Usage(prompt=0, cached=0), MISS])
def test_counters_of_only_zeros_hide_no_break(usage):
    rewrite = Rewriting()
    rewrite.verdict(request(HISTORY, TOOLS), Usage(prompt=0, cached=0))
    verdict = rewrite.verdict(edited(0, content="Other."), usage)
    assert verdict.cause is Cause.SYSTEM_PROMPT


def test_a_prompt_that_we_did_not_hold_says_why():
    talk = Talk().send().steps(2)
    edit_system(talk)
    assert "since a line was removed or reworded;" in talk.step().send().last.verdict


def test_dropping_our_outdated_text_is_a_cause_of_its_own():
    talk = Talk().send()
    for number in range(12):
        talk.tools = [tool("A", f"Does A, the {'abcdefghijkl'[number]} way. " * 100)]
        talk.step().send()
    causes = {summary.finding.cause for summary in talk.summaries}
    assert Cause.STARTED_AGAIN in causes


@pytest.mark.parametrize("ids_are_random", [True, False])
def test_an_edited_opening_is_known_by_the_call_that_answered_it(ids_are_random):
    call_id = "call_a1b2c3d4e5f6a7b8c9d0e1f2" if ids_are_random else "call_0"
    rewrite = Rewriting()
    rewrite.exchange(request([user("One. " * 900)], TOOLS), reply((call_id, "A", "{}")))
    edited = [user("Two. " * 900), calling((call_id, "A", {})), result(call_id, "ok")]
    cause = rewrite.verdict(request(edited, TOOLS)).cause
    assert cause is (Cause.MESSAGE_CHANGED if ids_are_random else Cause.NEW)
