"""Renders a chat template as inference servers do. Runs in a process of its own."""

import json
import sys
from contextlib import suppress
from datetime import date
from functools import cache
from typing import Any, NoReturn

from jinja2 import Template, TemplateError, TemplateSyntaxError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from ...core.limits import MIB, REQUEST_BYTES

_MEMORY_BYTES = 1024 * MIB
_LONGEST_REASON = 300


class Failure(Exception):
    pass


def limit_memory() -> None:
    if sys.platform != "win32":
        import resource

        with suppress(ValueError):  # a lower limit is already in force
            resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))


def render(source: str, variables: str) -> str:
    try:
        prompt = _compiled(source).render(json.loads(variables))
    except TemplateSyntaxError as error:
        raise Failure(f"line {error.lineno}: {error.message}") from None
    except Exception as error:
        raise Failure(f"{type(error).__name__}: {error}"[:_LONGEST_REASON]) from None
    if len(prompt) > REQUEST_BYTES:
        raise Failure(f"its prompt is over the limit of {REQUEST_BYTES // MIB} MiB")
    return prompt


@cache
def _compiled(source: str) -> Template:
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = _to_json
    environment.globals["raise_exception"] = _raise
    environment.globals["strftime_now"] = date.today().strftime
    return environment.from_string(source)


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _raise(message: str) -> NoReturn:
    raise TemplateError(message)
