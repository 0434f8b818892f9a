"""Generate text with a language model's binary, and print it as it comes. Needs neither PyTorch nor JAX."""

import argparse
import contextlib
import json
import sys
from collections.abc import Iterator
from typing import Any

from ttc.frontends.extras import needs_extra
from ttc.hardware.errors import InputError
from ttc.runtime.api import load
from ttc.runtime.counting import counting
from ttc.tools.inputs import add_device_flag, positive

with needs_extra("serve"):
    from ttc.models.llm.model import LanguageModel, Prompt
    from ttc.models.llm.settings import RequestError, Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("binary", metavar="MODEL.ttnn")
    parser.add_argument("prompt", nargs="?", help="default: the standard input; at a terminal, line after line")
    parser.add_argument("--chat", action="store_true", help="answer as an assistant, by the model's chat template")
    parser.add_argument("--system", metavar="TEXT", help="a system message for --chat")
    parser.add_argument("--max-tokens", type=positive, metavar="N", help="default: until the context is full")
    parser.add_argument("--temperature", type=float, metavar="T", help="from 0, the likeliest token, to 2 (default 1)")
    parser.add_argument("--top-p", type=float, metavar="P", help="draw from the likeliest tokens that add up to P")
    parser.add_argument("--seed", type=int, metavar="N")
    parser.add_argument("--stop", action="append", metavar="TEXT", help="end before this text; may be repeated")
    parser.add_argument("--json", action="store_true", help="print the tokens, the text and the bytes moved")
    add_device_flag(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.system is not None and not arguments.chat:
        raise InputError("only a chat has a system message", remedy="Add --chat.")
    settings = Settings.of(**{name: getattr(arguments, name) for name in Settings.model_fields})
    model = LanguageModel(load(arguments.binary, arguments.device))
    is_interactive = arguments.prompt is None and sys.stdin.isatty()
    messages = [] if arguments.system is None else [{"role": "system", "content": arguments.system}]
    for text in _typed() if is_interactive else [sys.stdin.read() if arguments.prompt is None else arguments.prompt]:
        asked = [*messages, {"role": "user", "content": text}]
        try:
            said = _say(model, asked if arguments.chat else text, settings, arguments.json)
            messages = [*asked, {"role": "assistant", "content": said}]
        except RequestError as error:
            if not is_interactive:
                raise
            print(f"ttc: {error}", file=sys.stderr)
    return 0


def _typed() -> Iterator[str]:
    with contextlib.suppress(EOFError):
        while True:
            print("> ", end="", file=sys.stderr, flush=True)
            if line := input():
                yield line


def _say(model: LanguageModel, prompt: Prompt, settings: Settings, as_json: bool) -> str:
    answer = model.prepare(prompt, settings)
    with counting() as count:
        for piece in model.follow(answer):
            if not as_json:
                print(piece, end="", flush=True)
    facts: dict[str, Any] = {
        name: getattr(answer, name) for name in ("prompt_tokens", "tokens", "text", "finish_reason")
    }
    facts |= {"bytes_to_device": count.bytes_to_device, "bytes_from_device": count.bytes_from_device}
    print(json.dumps(facts) if as_json else "")
    return answer.text
