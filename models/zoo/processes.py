"""Runs one job in a process of its own, so that neither a crash nor a hang ends the others."""

import contextlib
import dataclasses
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from ttc.models.zoo.results import Job, Result

WORKER = (sys.executable, "-P", "-m", "ttc.models.zoo.worker")
POLL_SECONDS = 0.2
# Neither library is to report its use, nor to draw over the progress display.
_QUIET = {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}


def run_job(job: Job, timeout: float, on_stage: Callable[[str], None]) -> Result:
    """The worker rewrites a file with all that it knows so far, which therefore outlives it."""
    with tempfile.TemporaryDirectory(prefix="ttc-zoo-") as folder:
        state, log = Path(folder, "result.json"), Path(folder, "log")

        def latest() -> Result:
            return Result.of(json.loads(state.read_text())) if state.exists() else Result(job.model)

        with log.open("wb") as output:
            process = subprocess.Popen(
                [*WORKER, json.dumps(dataclasses.asdict(job)), str(state)],
                env=os.environ | _QUIET,
                stdin=subprocess.PIPE,  # it ends when this closes, should this process be killed
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        deadline = time.monotonic() + timeout
        try:
            while (status := process.poll()) is None and time.monotonic() < deadline:
                on_stage(latest().stage)
                time.sleep(POLL_SECONDS)
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)  # and the mock device's process with it
            process.communicate()
        result = latest()
        if result.status != "running":
            return result
        if status is None:
            return dataclasses.replace(
                result, status="timeout", error=f"not done after {timeout:g} s, while {result.stage}"
            )
        ending = (
            f"was ended by signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"exited with {status}"
        )
        last_words = "".join(f": {line}" for line in log.read_text(errors="replace").strip().splitlines()[-1:])
        return dataclasses.replace(
            result, status="crashed", error=f"its process {ending} while {result.stage}{last_words}"
        )
