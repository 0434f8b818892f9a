"""A conversation as a prompt, by the model's own template."""

import json
import subprocess
import sys
import threading
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

from ttc.models.llm import sandbox
from ttc.models.llm.settings import RequestError

Messages = Sequence[Mapping[str, Any]]

TEMPLATE_SECONDS = 2.0  # of CPU time


class ChatTemplate:
    """The template comes from a model's repository, so it runs only in the sandbox."""

    def __init__(self, source: str, special_tokens: Mapping[str, str]) -> None:
        self._source, self._special_tokens = source, special_tokens
        self._process: subprocess.Popen[str] | None = None
        self._lock = threading.Lock()

    def render(self, messages: Messages) -> str:
        variables = {**self._special_tokens, "messages": messages, "add_generation_prompt": True}
        variables |= {"tools": None, "documents": None}
        try:
            request = json.dumps({"template": self._source, "variables": variables, "seconds": TEMPLATE_SECONDS})
        except (TypeError, ValueError) as error:
            raise RequestError(f"messages must be plain data: {error}", "messages") from None
        with self._lock:
            reply = json.loads(self._ask(request) or '{"error": "it takes too much time or memory"}')
        if "error" in reply:
            raise RequestError(f"the model's chat template fails on these messages: {reply['error']}", "messages")
        return reply["text"]

    def _ask(self, request: str) -> str:
        if not self._process or self._process.poll() is not None:
            command, pipe = [sys.executable, "-P", sandbox.__file__], subprocess.PIPE
            # In a session of its own, Ctrl-C does not reach it. It ends with its input.
            self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, start_new_session=True)
            self._end = weakref.finalize(self, _end, self._process)
        assert self._process.stdin and self._process.stdout
        reply = ""
        try:
            print(request, file=self._process.stdin, flush=True)
            reply = self._process.stdout.readline()
        finally:
            if not reply:  # or a late reply would go to the next request
                self._end()
        return reply


def _end(process: subprocess.Popen[str]) -> None:
    process.kill()
    process.communicate()
