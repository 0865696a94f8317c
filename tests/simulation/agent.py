"""The made-up agent. Each public method is an action that a day's step can name."""

import json
import random

from tests.support.dialects import PLACEHOLDER
from tests.support.wire import WRAPPER, calling, result, said, system, user

from .conversation import RULE, SEARCH, Conversation, function, letters, prose
from .server import LENIENT_MODEL

_OWN_TOOLS = ["Bash", "Read", "Edit", "Write"]
_TRIES = 3


class Agent:
    def __init__(self, day, model, judge):
        self._day = day
        self._model = model
        self._judge = judge  # every request goes through it
        self._dice = random.Random(day.seed)
        self._conversations = []
        self._open(self._own_tools(), "hi")

    def work(self):
        self.run()
        for action, seed in self._day.steps:
            self._dice = random.Random(seed)
            getattr(self, action)()
        self.run()

    # Plain work.

    def run(self):
        self._call(["Bash"] * self._dice.choice([1, 1, 2]))

    def talk(self):
        self._judge.send(self.now, [])
        self._hear([self._thought(said()), user(self._prose(10, 400))])

    # Tools.

    def load(self):
        now = self.now
        if SEARCH not in now.names:
            return
        name = f"mcp__{self._dice.choice('abcdef')}__tool"
        if f"select:{name}" in json.dumps(now.history[-6:]):
            self.run()  # selecting it twice running would count as a failure
        self._call([SEARCH], {"query": f"select:{name}"}, output="")
        if name not in now.names:
            now.tools.insert(self._dice.randint(0, len(now.tools)), function(name))
            now.deferred.add(name)
        now.declared.add(name)
        self._judge.searched_for.add(name)

    def use(self, is_forced=False):
        """The model means to call a tool that came late, and tries until it runs."""
        late = [name for name in self._judge.callable(self.now) if "__" in name]
        if not late:
            return
        name = self._dice.choice(late)
        output = self._prose(10, 1500)  # the same at whichever try
        for _ in range(_TRIES):
            if self._call([name], output=output, forced=name if is_forced else None):
                return
            if "looks_around" in self._day.habits:
                self._call(["Bash"], output="Nothing.")
        raise AssertionError(
            "a call that the model meant did not arrive in three tries"
        )

    def force(self):
        self.use(is_forced=True)

    def add(self):
        self.now.tools.append(function(f"late__{self._word()}"))

    def remove(self):
        if tool := self._spare_tool():
            self.now.tools = [each for each in self.now.tools if each != tool]
            self.now.deferred.discard(tool["name"])

    def lend(self):
        """A tool leaves for one turn, and comes back."""
        before = self.now.copy()
        self.remove()
        self.talk()
        self.now.tools, self.now.deferred = before.tools, before.deferred

    def reword(self):
        tools = self.now.tools
        name = self._dice.choice([each for each in self.now.names if each != SEARCH])
        new = function(name, f"{RULE}: {self._prose(20, 500)}")
        self.now.tools = [new if each["name"] == name else each for each in tools]

    def reorder(self):
        self._dice.shuffle(self.now.tools)

    # The system prompt, and later system messages.

    def midnight(self):
        self.now.day += 1

    def remember(self):
        self.now.private_files.append(f"- {RULE}-{self._word()}.env")

    def withdraw(self):
        now = self.now
        now.withdrawn += now.rules
        now.rules = [f"{RULE}: push to {self._word()}."][: self._dice.randint(0, 1)]
        now.may_miss = True

    def notice(self):
        self.now.history.append(self._notice())

    def notice_in_call(self):
        self.run()
        history = self.now.history
        at = max(at for at, each in enumerate(history) if each["role"] == "tool")
        history[at:at] = [self._notice() for _ in range(self._dice.randint(1, 2))]

    # The history.

    def retry(self):
        self._judge.send(self.now, [])

    def fork(self):
        self._judge.send(self.now, [])
        side = self.now.copy()
        side.history += [said(), user("By the way?")]
        self._judge.send(side, [])

    def edit(self):
        self._replace("user", lambda text: f"{text} Please.")

    def clear(self):
        self._replace("tool", lambda text: text and "[cleared]")

    def rewind(self):
        history = self.now.history
        at = self._dice.choice(self._positions("user"))
        self._rewrite([*history[:at], user(self._prose(10, 400))])

    def compact(self):
        self._rewrite([user(f"Summary: {self._prose(100, 500)}")])

    # Other conversations.

    def new(self):
        """With the agent's own tools in any order, or with all that it has by now."""
        own = self._own_tools()
        self._dice.shuffle(own)
        self._open(self._dice.choice([own, self.now.tools.copy()]))

    def narrow(self):
        """It opens with few tools, gains the rest, and is followed by a usual one."""
        own = self._own_tools()
        self._open([tool for tool in own if tool["name"] in ("Bash", SEARCH)])
        self.talk()
        self.now.tools = own
        self.talk()
        self._open(self._own_tools())

    def twin(self):
        """Two projects open alike, and only the first begins through us."""
        for is_first in (True, False):
            private = [function(f"private__{self._word()}")] if is_first else []
            project = len(self._conversations) + 1
            self._open(self._own_tools() + private, "hi", project=project)
            if is_first and self._dice.random() < 0.5:  # it learns its path only later
                self.now.project = None
                self._judge.send(self.now, [])
                self.now.project = project
            self._call(["Bash"], goes_around=not is_first)
            self.run()

    def other_key(self):
        """Someone else opened with the same words, and with a tool that we gain."""
        opening = self._prose(200, 2000)
        late = function(f"late__{self._word()}")
        self._open([*self._own_tools(), late], opening, key="another key")
        self.run()
        self._open(self._own_tools(), opening)
        self.run()
        self.now.tools.append(late)

    def resume(self):
        """A lenient model took a tool twice. An old conversation then goes on."""
        self._open([*self._own_tools(), function("Bash")], model=LENIENT_MODEL)
        self.run()
        self._open(self._own_tools())
        self.now.history += [said(), user("Go on.")]

    def switch(self):
        usual = [each for each in self._conversations if each.model == self._model]
        self.now = self._dice.choice(usual)

    def restart(self):
        self._judge.restart(self._conversations)

    # What the actions are made of.

    def _own_tools(self):
        search = [SEARCH, PLACEHOLDER] if self._day.searches else []
        wrapper = ["CallLoadedTool"] if "own_wrapper" in self._day.habits else []
        return [function(name) for name in _OWN_TOOLS + search + wrapper]

    def _open(self, tools, opening=None, key="key", model=None, **more):
        history = [user(opening or self._prose(10, 400))]
        number = len(self._conversations)
        model = model or self._model
        self.now = Conversation(number, key, model, tools, history, **more)
        self._conversations.append(self.now)

    def _call(self, names, arguments=None, output=None, **how):
        """Whether the calls arrived as they were meant."""
        arguments = arguments or {"item": self._word(), "place": "shed"}
        meant = [(name, arguments) for name in names]
        output = self._prose(10, 1500) if output is None else output
        got = self._judge.send(self.now, meant, **how)
        got = [(id_, name.strip(), json.loads(text)) for id_, name, text in got]
        has_run = [call[1:] for call in got] == meant
        if not got:
            self._hear([user("You stopped. Go on.")])
            return False
        if not has_run:
            assert all(call[1] in (WRAPPER, *names) for call in got), "a wrong call"
            output = "Error."
        results = [result(call[0], output) for call in got]
        self._hear([self._thought(calling(*got)), *results])
        return has_run

    def _hear(self, messages):
        history = self.now.history
        history += messages
        if "token_count" in self._day.habits:
            history.append(system(f"<left>{10**5 - len(history)} tokens</left>"))

    def _thought(self, message):
        return {**message, "reasoning_content": self._prose(10, 100)}

    def _notice(self):
        return system(f"{RULE}: plan mode is {self._word()}.")

    def _spare_tool(self):
        needed = ("Bash", SEARCH, PLACEHOLDER, "CallLoadedTool")
        spare = [tool for tool in self.now.tools if tool["name"] not in needed]
        return spare and self._dice.choice(spare)

    def _positions(self, role):
        history = self.now.history
        return [at for at, each in enumerate(history) if each["role"] == role]

    def _replace(self, role, change):
        if positions := self._positions(role):
            at = self._dice.choice(positions)
            history = self.now.history.copy()
            history[at] = {**history[at], "content": change(history[at]["content"])}
            self._rewrite(history)

    def _rewrite(self, history):
        self.now.history = history
        self._judge.edited(self.now)

    def _word(self):
        return letters(self._dice.randrange(10**5, 10**6))

    def _prose(self, least, most):
        tokens = self._dice.choice([least, self._dice.randint(least, most)])
        return prose(self._dice.random(), tokens)
