"""The made-up tools, and what the model is asked to do with them."""

from typing import NamedTuple

from ...core.jsontext import Object


class Task(NamedTuple):
    tool: Object
    prompt: str
    expected: Object
    beside: Object | None = None  # a second tool, which the same search loads
    delayed: bool = False  # asked for some turns after the load

    @property
    def name(self) -> str:
        return str(self.tool["function"]["name"])

    @property
    def loaded(self) -> list[Object]:
        return [self.beside, self.tool] if self.beside else [self.tool]


def _object(**properties: Object) -> Object:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _list(items: Object) -> Object:
    return {"type": "array", "items": items}


def _choice(*values: str) -> Object:
    return {"type": "string", "enum": list(values)}


def _tool(name: str, description: str, /, **properties: Object) -> Object:
    schema = _object(**properties)
    function = {"name": name, "description": description, "parameters": schema}
    return {"type": "function", "function": function}


_TEXT = {"type": "string"}
_WHOLE = {"type": "integer"}
_NUMBER = {"type": "number"}
_FLAG = {"type": "boolean"}

SEARCH = _tool(
    "ToolSearch",
    "Loads deferred tools, given the query select:NAME. "
    "A loaded tool can be called like any other tool.",
    query=_TEXT,
)

_BASIC = [
    Task(
        _tool(
            "ship_parcel",
            "Ships a parcel.",
            address=_object(city=_TEXT, floor=_WHOLE),
            items=_list(_TEXT),
        ),
        'Use ship_parcel to send the items "lamp" and "rope", in that order, '
        'to floor 3 in the city "Oslo".',
        {"address": {"city": "Oslo", "floor": 3}, "items": ["lamp", "rope"]},
    ),
    Task(_tool("ring_bell", "Rings the bell."), "Use ring_bell, once.", {}),
    Task(
        _tool(
            "save_greeting", "Saves a greeting under a name.", name=_TEXT, text=_TEXT
        ),
        'Use save_greeting to save, under the name "café", exactly this text: 你好 🌍',
        {"name": "café", "text": "你好 🌍"},
    ),
]

# Whoever fits a wording to a model of their own can choose it on these.
TUNING = [
    *_BASIC,
    Task(
        _tool("get_tide", "Gives the next high tide at a port.", port=_TEXT),
        "When is the next high tide at Brest?",
        {"port": "Brest"},
    ),
    Task(
        _tool("list_printers", "Lists the office's printers."),
        "Which printers does the office have?",
        {},
    ),
    Task(
        _tool("set_heating", "Switches a room's heating.", room=_TEXT, on=_FLAG),
        'Switch off the heating in the room "attic".',
        {"room": "attic", "on": False},
    ),
    Task(
        _tool("add_numbers", "Adds up numbers.", numbers=_list(_WHOLE)),
        "Add up 4, 18 and 250 with the tool.",
        {"numbers": [4, 18, 250]},
    ),
    Task(
        _tool("create_branch", "Creates a git branch.", name=_TEXT),
        'Create a branch called "fix-login".',
        {"name": "fix-login"},
    ),
    Task(
        _tool("run_program", "Runs a program.", program=_TEXT, arguments=_list(_TEXT)),
        'Run the program "sort" with the arguments "-r" and "a.txt".',
        {"program": "sort", "arguments": ["-r", "a.txt"]},
    ),
    Task(
        _tool("translate", "Translates a text.", text=_TEXT, to=_choice("en", "de")),
        'Translate "早上好" into English.',
        {"text": "早上好", "to": "en"},
    ),
    Task(
        _tool("move_marker", "Moves the marker.", position=_object(x=_WHOLE, y=_WHOLE)),
        "Move the marker to x 12, y 40.",
        {"position": {"x": 12, "y": 40}},
    ),
    Task(
        _tool("close_ticket", "Closes a ticket.", number=_WHOLE),
        "Close ticket 731.",
        {"number": 731},
        beside=_tool("open_ticket", "Opens a new ticket.", title=_TEXT),
    ),
    Task(
        _tool("mcp__mail__archive", "Archives a mail folder.", folder=_TEXT),
        'Archive the mail folder "receipts".',
        {"folder": "receipts"},
        beside=_tool("mcp__mail__count", "Counts the unread mail."),
    ),
    Task(
        _tool("water_bed", "Waters a garden bed.", bed=_WHOLE, litres=_NUMBER),
        "Now water bed 6 with 2.5 litres.",
        {"bed": 6, "litres": 2.5},
        delayed=True,
    ),
    Task(
        _tool("lock_doors", "Locks all the doors."),
        "Now lock all the doors.",
        {},
        delayed=True,
    ),
    Task(
        _tool("book_table", "Books a table.", guests=_WHOLE, day=_TEXT, outside=_FLAG),
        'Book a table outside for 5 guests on the day "Friday".',
        {"guests": 5, "day": "Friday", "outside": True},
    ),
]

# These only measure: choosing the wording on them would spoil their figure.
HELD_OUT = [
    Task(
        _tool(
            "plan_trip",
            "Plans a trip.",
            start=_object(town=_TEXT, hour=_WHOLE),
            stops=_list(_TEXT),
        ),
        'Plan a trip that starts in the town "Graz" at hour 9, '
        'with the stops "Linz" and "Passau".',
        {"start": {"town": "Graz", "hour": 9}, "stops": ["Linz", "Passau"]},
    ),
    Task(_tool("empty_bin", "Empties the recycle bin."), "Empty the recycle bin.", {}),
    Task(
        _tool("add_contact", "Adds a contact.", name=_TEXT, city=_TEXT),
        'Add the contact "Zoë" from the city "Kraków".',
        {"name": "Zoë", "city": "Kraków"},
    ),
    Task(
        _tool("find_book", "Finds a book by its title.", title=_TEXT),
        'Find the book "Middlemarch".',
        {"title": "Middlemarch"},
    ),
    Task(
        _tool("battery_level", "Tells how full the battery is."),
        "How full is the battery?",
        {},
    ),
    Task(
        _tool("set_flag", "Sets a feature flag.", flag=_TEXT, enabled=_FLAG),
        'Enable the feature flag "dark-mode".',
        {"flag": "dark-mode", "enabled": True},
    ),
    Task(
        _tool("tag_photo", "Tags a photo.", photo=_WHOLE, tags=_list(_TEXT)),
        'Tag photo 88 with "beach", "dog" and "dusk".',
        {"photo": 88, "tags": ["beach", "dog", "dusk"]},
    ),
    Task(
        _tool("stop_service", "Stops a service.", name=_TEXT),
        'Stop the service called "indexer".',
        {"name": "indexer"},
    ),
    Task(
        _tool("run_macro", "Runs a macro.", macro=_TEXT, arguments=_TEXT),
        'Run the macro "tidy" with the arguments "--all".',
        {"macro": "tidy", "arguments": "--all"},
    ),
    Task(
        _tool("post_note", "Posts a note.", text=_TEXT, urgency=_choice("low", "high")),
        'Post the note "会议取消" with high urgency.',
        {"text": "会议取消", "urgency": "high"},
    ),
    Task(
        _tool(
            "resize", "Resizes the window.", size=_object(width=_WHOLE, height=_WHOLE)
        ),
        "Resize the window to a width of 800 and a height of 600.",
        {"size": {"width": 800, "height": 600}},
    ),
    Task(
        _tool("refund_order", "Refunds an order.", order=_WHOLE),
        "Refund order 5120.",
        {"order": 5120},
        beside=_tool("track_order", "Tells where an order is.", order=_WHOLE),
    ),
    Task(
        _tool("mcp__music__play", "Plays an album.", album=_TEXT),
        'Play the album "Low Tide".',
        {"album": "Low Tide"},
        beside=_tool("mcp__music__pause", "Pauses the music."),
    ),
    Task(
        _tool("log_weight", "Logs a crate's weight.", crate=_WHOLE, kilos=_NUMBER),
        "Now log that crate 14 weighs 7.25 kilos.",
        {"crate": 14, "kilos": 7.25},
        delayed=True,
    ),
    Task(
        _tool("start_backup", "Starts the backup."),
        "Now start the backup.",
        {},
        delayed=True,
    ),
    Task(
        _tool("order_pizza", "Orders pizza.", count=_WHOLE, kind=_TEXT, sliced=_FLAG),
        'Order 2 pizzas of the kind "funghi", not sliced.',
        {"count": 2, "kind": "funghi", "sliced": False},
    ),
]


def _orders() -> Task:
    orders = []
    prompt = "Use place_orders to place these orders, in this order."
    for n in range(1, 18):
        city = ("Oslo", "Graz", "Brest")[n % 3]
        lamps, ropes = n % 4 + 1, n % 5 + 2
        lines = [{"item": "lamp", "count": lamps}, {"item": "rope", "count": ropes}]
        orders.append({"number": n, "to": {"city": city, "floor": n}, "lines": lines})
        prompt += f'\nNumber {n} goes to floor {n} in the city "{city}", with {lamps} '
        prompt += f'of the item "lamp" and {ropes} of the item "rope".'
    order = _object(
        number=_WHOLE,
        to=_object(city=_TEXT, floor=_WHOLE),
        lines=_list(_object(item=_TEXT, count=_WHOLE)),
    )
    tool = _tool("place_orders", "Places several orders.", orders=_list(order))
    return Task(tool, prompt, {"orders": orders})


def _edits() -> Task:
    """Its texts hold quotes and brackets of their own."""
    files = []
    prompt = "Use edit_files to make these edits, in this order. Each text is given "
    prompt += "between backticks, which are not part of it."
    for n in range(1, 20):
        path = f"src/part_{n}.py"
        old, new = f'rows["a{n}"]', f'{{"a{n}": [rows[{n}], {{"b": []}}]}}'
        files.append({"path": path, "edits": [{"old": old, "new": new}]})
        prompt += f"\nIn `{path}`, replace `{old}` with `{new}`."
    file = _object(path=_TEXT, edits=_list(_object(old=_TEXT, new=_TEXT)))
    tool = _tool("edit_files", "Replaces texts in files.", files=_list(file))
    return Task(tool, prompt, {"files": files})


def _survey() -> Task:
    questions = []
    prompt = 'Use create_survey for a survey with the title "Rooms" and one page. '
    prompt += "It has these questions, in this order."
    for n in range(1, 19):
        text = f"How warm is room {100 + n}?"
        options = [{"label": "cold", "score": n}, {"label": "warm", "score": 2 * n}]
        questions.append({"text": text, "options": options})
        prompt += f'\n"{text}", where "cold" scores {n} and "warm" scores {2 * n}.'
    question = _object(text=_TEXT, options=_list(_object(label=_TEXT, score=_WHOLE)))
    pages = _list(_object(questions=_list(question)))
    tool = _tool("create_survey", "Creates a survey.", title=_TEXT, pages=pages)
    return Task(tool, prompt, {"title": "Rooms", "pages": [{"questions": questions}]})


# About 2,000 characters of nested arguments each. DeepSeek Flash is reported to close
# the brackets wrongly at that length, though it gets short calls right.
LONG = [_orders(), _edits(), _survey()]
QUICK = [*_BASIC, LONG[0]]

SUITES = {
    "quick": QUICK,
    "long": LONG,
    "tuning": TUNING,
    "held-out": HELD_OUT,
    "all": [*TUNING, *HELD_OUT, *LONG],
}
