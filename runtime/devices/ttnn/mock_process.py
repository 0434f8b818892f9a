"""Starts the mock device's process and talks to it. ttnn may abort or hang, and must not take the caller with it."""

from __future__ import annotations

import collections
import contextlib
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import weakref
from typing import Any

import ttc
from ttc.hardware.errors import DeviceError
from ttc.runtime.devices.ttnn.mock_server import Refusal, Request
from ttc.runtime.devices.ttnn.refusals import HOW_TO_INSTALL

TIMEOUT_SECONDS = 300.0  # for one request
_EXIT_SECONDS = 10.0

# Makes this ttc importable there, without the packages beside it, which were built for this interpreter.
_BOOTSTRAP = """
import importlib.util, sys
spec = importlib.util.spec_from_file_location("ttc", sys.argv[1])
sys.modules["ttc"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["ttc"])
from ttc.runtime.devices.ttnn.mock_server import serve
serve(int(sys.argv[2]))
"""


def ttnn_python() -> str:
    named = os.environ.get("TTC_TTNN_PYTHON") or sys.executable
    if not (found := shutil.which(named)):
        raise DeviceError(f"TTC_TTNN_PYTHON names {named}, which is not a program", remedy=HOW_TO_INSTALL)
    return os.path.abspath(found)


def without_ttnn_settings() -> dict[str, str]:
    """This environment, less what would send ttnn to a card or to ttsim."""
    return {name: value for name, value in os.environ.items() if not name.startswith(("TT_", "TTNN_"))}


class MockProcess:
    def __init__(self) -> None:
        self.freed: collections.deque[int] = collections.deque()  # any thread may add to it
        self._python, self._unanswered, self._has_answered = ttnn_python(), 0, False
        self._connection, theirs = multiprocessing.Pipe()
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            with theirs:
                self._process = subprocess.Popen(
                    [self._python, "-c", _BOOTSTRAP, ttc.__file__, str(theirs.fileno())],
                    pass_fds=[theirs.fileno()],
                    stdin=subprocess.DEVNULL,
                    stdout=self._output,
                    stderr=self._output,
                    cwd=os.sep,  # so that no file of the user's hides a module
                    env=without_ttnn_settings(),
                    start_new_session=True,  # Ctrl-C is for the caller
                )
        except OSError as error:
            raise DeviceError(f"cannot run {self._python}: {error.strerror}", remedy=HOW_TO_INSTALL) from None
        self.close = weakref.finalize(self, _close, self._process, self._connection, self._output)

    @property
    def is_running(self) -> bool:
        return self.close.alive

    def ask(self, doing: str, method: str, *arguments: Any) -> Any:
        """Calls a method of `mock_server.Server`. `doing` is for the error, should the process end."""
        freed = [self.freed.popleft() for _ in range(len(self.freed))]
        try:
            self._connection.send(Request(method, arguments, freed))
            self._unanswered += 1
            while self._unanswered:  # more than one after a KeyboardInterrupt
                if not self._connection.poll(TIMEOUT_SECONDS):
                    self._process.kill()
                    self.close()
                    raise DeviceError(f"ttnn's mock device spent more than {TIMEOUT_SECONDS:g} s on {doing}")
                answer = self._connection.recv()
                self._unanswered -= 1
        except (EOFError, ConnectionError):
            raise self._crash(doing) from None
        self._has_answered = True
        if isinstance(answer, Refusal):
            raise DeviceError(answer.cause, remedy=answer.remedy)
        return answer

    def _crash(self, doing: str) -> DeviceError:
        self._output.seek(0)
        output = self._output.read().decode(errors="replace").partition("backtrace:")[0]
        lines = [line for line in output.splitlines() if line[:1].strip()]
        self.close()
        status = self._process.returncode
        how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        last_words = f": {lines[-1][:300]}" if lines else ""
        if not self._has_answered:
            return DeviceError(f"{self._python} cannot start ttnn ({how}){last_words}", remedy=HOW_TO_INSTALL)
        return DeviceError(f"ttnn's mock device crashed on {doing} ({how}){last_words}")


def _close(process: subprocess.Popen[bytes], *files: Any) -> None:
    for file in files:
        file.close()
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(_EXIT_SECONDS)
    process.kill()
    process.wait()
