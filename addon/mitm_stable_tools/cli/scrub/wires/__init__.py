"""What `scrub` has to know of each wire, by the wire's name."""

from .chat import ChatShape
from .messages import MessagesShape
from .responses import ResponsesShape
from .shape import WireShape

SHAPES: dict[str, WireShape] = {
    "chat": ChatShape(),
    "lite": ResponsesShape(),
    "messages": MessagesShape(),
    "responses": ResponsesShape(),
}
