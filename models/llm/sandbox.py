"""Renders chat templates, as a process of its own: a line of JSON in, and a line out.

Jinja's sandbox keeps a template from Python's objects. The limits of this process keep it from taking all the time or
memory, which that sandbox cannot.
"""

import contextlib
import datetime
import functools
import json
import resource
import signal
import sys
from typing import Any, NoReturn

import jinja2
from jinja2.ext import Extension
from jinja2.sandbox import ImmutableSandboxedEnvironment

_MOST_BYTES = 512 << 20
_MOST_ADDED_CHARACTERS = 1 << 20


class _Generation(Extension):
    """`{% generation %}` marks the assistant's words for training, and changes no text."""

    tags = {"generation"}

    def parse(self, parser: Any) -> Any:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


@functools.cache
def _template(source: str) -> jinja2.Template:
    """With the settings and the functions that templates have in transformers."""
    extensions: Any = [_Generation, "jinja2.ext.loopcontrols"]
    environment = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, extensions=extensions)
    environment.filters["tojson"] = lambda value, **named: json.dumps(value, **{"ensure_ascii": False, **named})
    environment.globals["raise_exception"] = _refuse
    environment.globals["strftime_now"] = lambda form: datetime.datetime.now().strftime(form)
    return environment.from_string(source)


def main() -> None:
    with contextlib.suppress(ValueError, OSError):  # macOS has no such limit
        resource.setrlimit(resource.RLIMIT_AS, (_MOST_BYTES, _MOST_BYTES))
    for line in sys.stdin:
        request = json.loads(line)
        signal.setitimer(signal.ITIMER_PROF, request["seconds"])  # its signal ends the process
        try:
            text = _template(request["template"]).render(request["variables"])
            if len(text) > len(line) + _MOST_ADDED_CHARACTERS:
                _refuse(f"it gives {len(text)} characters")
            reply = {"text": text}
        except Exception as error:  # a template may cause any
            reply = {"error": str(error)[:1000] or type(error).__name__}
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
