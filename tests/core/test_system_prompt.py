"""A system prompt that changes: what we hold, what we say, and what we never hold."""

import json

import pytest

from mitm_stable_tools.core.limits import PINNED_LINES
from mitm_stable_tools.core.plan.prompt_changes import is_held
from tests.support import dialects
from tests.support.dialects import Chat
from tests.support.rewriting import Rewriting
from tests.support.wire import calling, request, result, said, system, tool, user

each_wire = pytest.mark.parametrize("dialect", dialects.ALL, ids=lambda each: each.name)
PLAIN = [tool("A")]
TURN = [said(), user("on")]
STEP = [calling(("call_3fa85f645717", "A", {})), result("call_3fa85f645717", "ran")]


class Talk:
    """Each request has the given leading messages, and one more turn than the last."""

    def __init__(self, dialect=Chat, history=STEP, model="glm-5.3", **settings):
        self.rewrite = Rewriting(**settings)
        self.history = [user(), *history]
        self._dialect = dialect
        self._model = model

    def send(self, *prompts, then=TURN, **headers):
        messages = [*map(system, prompts), *self.history]
        body = self._dialect.request(request(messages, PLAIN, self._model))
        self.outcome = self.rewrite.outcome(body, **headers)
        self.history += then
        forwarded = json.loads(self.outcome.body or json.dumps(body))
        return self._dialect.prompt(forwarded)[1]


def note_on(old, new, **settings):
    """None if the new prompt goes on as it is."""
    talk = Talk(**settings)
    talk.send(old)
    prompt = talk.send(new)
    if prompt[0][1] == new:
        assert prompt[-1] == ("user", "on")
        return None
    assert prompt[0][1] == old
    return "\n".join(prompt[-1][1].split("\n")[1:-1])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("It is 09:59.", "It is 10:00."),
        ("Thu Dec 31st, 11:59 PM", "Fri Jan 1st, 12:00 AM"),
        ("Today is Thursday, 30 April.", "Today is Friday, 1 May."),
        ("999 files", "1,000 files"),
        ("今天是星期四", "今天是星期五"),
        ("{0} at 1", "{0} at 2"),
    ],
)
def test_a_line_that_ticks_is_given_as_it_now_reads(old, new):
    expected = f'In the system prompt, "{old}" now reads: {new}'
    assert (
        note_on(f"Be brief.\n{old}\nBe kind.", f"Be brief.\n{new}\nBe kind.")
        == expected
    )


@pytest.mark.parametrize(
    ("old", "headings"),
    [
        ("Never read:\n- a\n{}Be kind.", ["Never read:"]),
        ("Never read:\n\n- a\n\n{}", ["Never read:"]),
        ("Never read these.\n- a\n{}", ["Never read these."]),
        ("# Files\nSee.\n## Allowed\n- a\n## Banned\n{}", ["# Files", "## Banned"]),
        ("<ok>\n- a\n</ok>\n<banned>\n{}</banned>", ["<banned>"]),
        ("Be kind.\n\n**Banned**\n{}", ["**Banned**"]),
        ("{}Be kind.", []),
    ],
)
def test_a_new_line_is_given_under_its_headings(old, headings):
    under = ",".join(f' under "{heading}"' for heading in headings)
    expected = f"Added to the system prompt{under}:\n- new"
    assert note_on(old.format(""), old.format("- new\n")) == expected


@pytest.mark.parametrize(
    ("old", "added", "under"),
    [
        ("Never read:\nid_rsa", "\nprod.env", ' under "Never read:"'),
        ("Banned files\nid_rsa", "\nprod.env", ' under "Banned files"'),
        (f"{'Long. ' * 40}\nBanned\n/a\n/b", "\n/c\n/d", ' under "Banned"'),
        ("Never run these.\nrm\ndd", "\nmkfs", ' under "Never run these.", under "rm"'),
        ("Never do this.\nPush.", "\nPull.", ' under "Never do this.", under "Push."'),
        ("Do:\n- all but\n  - a", "\n  - b", ' under "Do:", under "- all but"'),
        ("Allowed:\n- a", "\n\nDo not push.", ""),
        ("Allowed:\na", "\n\nDo not push.", ""),
        ("Tasks:\n- task 1", "\n- task 2", ' under "Tasks:"'),
        ("Be kind.", "\n# Shed\n- lend", ""),
    ],
)
def test_text_at_the_end_takes_only_a_heading_that_reaches_it(old, added, under):
    expected = f"Added to the system prompt{under}:\n{added.lstrip(chr(10))}"
    assert note_on(old, old + added) == expected


def test_a_new_item_like_an_old_one_does_not_replace_it():
    note = note_on("- task 1\n- task 2\nAt 1.", "- task 3\n- task 1\n- task 2\nAt 2.")
    assert note.split("\n") == [
        "Added to the system prompt:",
        "- task 3",
        'In the system prompt, "At 1." now reads: At 2.',
    ]


WITHDRAWALS = [
    ("You may push.\nBe kind.", "Be kind."),
    ("You may push.", "You may not push."),
    ("You may push", "You may push nothing."),
    ("You may push.\nAt 1.", "Do not push.\nAt 2.\nBe kind."),
    ("One.\nTwo.", "Two.\nOne."),
    ("One.\nOne.", "One."),
    ("Commit 3fa85f", "Commit 9bc21e"),
    ("On Monday.", "On April."),
    ("Allowed:\n- a\n- b", "Allowed:\n- a\nBanned:\n- b"),
    ("# Allowed\n- a\n- b", "# Allowed\n- a\n# Banned\n- c\n- b"),
    ("Push.", "# Never do this\nPush."),
]


@pytest.mark.parametrize(("old", "new"), WITHDRAWALS)
def test_a_withdrawn_instruction_is_never_left_standing(old, new):
    assert not is_held(old, new)
    assert note_on(old, new) is None


def test_a_withdrawal_takes_the_earlier_notes_with_it_and_says_why():
    talk = Talk()
    talk.send("At 1.")
    talk.send("At 2.\nYou may push.")
    assert "push" not in str(talk.send("At 2."))
    assert "removed or reworded" in talk.outcome.prompt_not_held


def test_pinning_holds_a_withdrawal_too_and_says_so():
    note = note_on("# Git\nclean\nPush.", "# Git\nclean\nPull.", pin_system=True)
    assert note.split("\n") == [
        'Removed from the system prompt under "# Git", and no longer in force:',
        "Push.",
        'Added to the system prompt under "# Git":',
        "Pull.",
    ]


def test_a_prompt_past_the_limit_is_not_held():
    lines = "x\n" * 50_000
    assert note_on(f"{lines}At 1.", f"{lines}At 2.") is None


def test_a_prompt_past_the_limit_is_not_pinned():
    lines = "x\n" * PINNED_LINES
    assert note_on(f"{lines}Push.", f"{lines}Pull.", pin_system=True) is None


@each_wire
def test_all_leading_messages_are_the_prompt_and_more_may_join(dialect):
    talk = Talk(dialect)
    before = talk.send("Be brief.", "At 1.")
    for prompts in (["Be brief.", "At 2."], ["Be brief.", "At 2.", "Be kind."]):
        after = talk.send(*prompts)
        assert after[: len(before)] == before
        assert prompts[-1] in after[-1][1]
        before = after
    assert talk.send(*prompts)[: len(before)] == before


@pytest.mark.parametrize(
    ("pins", "latest", "survives"),
    [
        (False, "Private 1.\nPrivate too.", True),
        (False, "Private 2.", False),
        (True, "Private 2.", True),
    ],
)
def test_only_pinning_stores_text_so_only_growth_outlasts_a_restart_without_it(
    tmp_path, pins, latest, survives
):
    talk = Talk(path=tmp_path / "ledger", pin_system=pins)
    talk.send("Private 1.")
    before = talk.send(latest)
    talk.rewrite.ledger.close()
    assert (b"Private" in (tmp_path / "ledger").read_bytes()) is pins

    talk.rewrite = Rewriting(tmp_path / "ledger", pin_system=pins)
    after = talk.send(latest)
    assert (after[: len(before)] == before) is survives
    assert after[0][1] == ("Private 1." if survives else latest)


def test_what_was_pinned_goes_when_pinning_is_turned_off(tmp_path):
    talk = Talk(path=tmp_path / "ledger", pin_system=True)
    talk.send("Push.")
    talk.send("Pull.")
    talk.rewrite = Rewriting(tmp_path / "ledger")
    assert "Push" not in str(talk.send("Pull."))


@each_wire
@pytest.mark.parametrize(
    ("old", "new", "sessions", "is_sure"),
    [
        ("In /work/1", "In /work/2", ["", ""], False),
        ("In /work/1", "In /work/2", ["a", "b"], False),
        ("In /work/1", "In /work/2", ["a", "a"], True),
        ("At 10.0.0.1:80", "At 10.0.0.1:81", ["", ""], False),
        ("At 2026-05-01T09:59:59.5Z", "At 2026-05-01T10:00:01.25Z", ["", ""], True),
    ],
)
def test_with_no_call_ids_other_digits_may_be_another_projects(
    dialect, old, new, sessions, is_sure
):
    talk = Talk(dialect, history=[])
    talk.send(old, session=sessions[0])
    assert (old in str(talk.send(new, session=sessions[1]))) is is_sure


def test_another_key_is_never_sent_an_earlier_line():
    talk = Talk()
    talk.send("At 09:01.")
    assert "09:01" not in str(talk.send("At 09:02.", account="renewed"))


@each_wire
def test_where_a_user_message_drops_reasoning_a_clock_costs_one_miss(dialect):
    talk = Talk(dialect, model="glm-5.2")
    prompts = [talk.send(f"At {n}.", then=STEP) for n in range(4)]
    assert [each[0][1] for each in prompts] == ["At 0.", "At 1.", "At 1.", "At 1."]
    assert [role for role, _ in prompts[-1]].count("user") == 1
    assert talk.send("At 3.\nDo not push.")[0][1] == "At 3.\nDo not push."


@each_wire
def test_elsewhere_a_changed_number_never_goes_into_a_result(dialect):
    talk = Talk(dialect)
    for most in (3, 2, 1):
        prompt = talk.send(f"Delete at most {most} files.", then=STEP)
    assert [role for role, text in prompt[1:] if "Delete" in text] == ["user"] * 2


def test_a_clock_costs_a_few_dozen_tokens_until_its_notes_pass_the_bound():
    talk = Talk()
    sizes = []
    while len(sizes) < 200 and not (sizes and talk.outcome.started_again):
        prompt = talk.send(f"It is 09:{len(sizes):02}.")
        sizes.append(sum(len(text) for _, text in prompt) // 4)
    assert sizes[2] - sizes[1] < 36
    assert 100 < len(sizes) < 200
    assert "system-reminder" not in str(prompt)


@each_wire
def test_a_prompt_that_misses_anyway_carries_no_removed_tool(dialect):
    rewrite = Rewriting()
    large = tool("Large", "Does much. " * 100)

    def send(prompt, tools, history):
        messages = [system(prompt), user(), *STEP, *history]
        body = dialect.request(request(messages, tools, "glm-5.3"))
        outcome = rewrite.outcome(body)
        return outcome, outcome.body or json.dumps(body).encode()

    send("Be brief.", [*PLAIN, large], [])
    assert b"Does much" in send("Be brief.", PLAIN, TURN)[1]
    outcome, forwarded = send("Be kind.", PLAIN, TURN * 2)
    assert b"Large" not in forwarded
    assert "reworded" in outcome.prompt_not_held
