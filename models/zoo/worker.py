"""The process for one model. It takes a job as JSON, and the file in which to keep its result."""

import dataclasses
import json
import os
import signal
import sys
import threading
import traceback

from ttc.compiler.accuracy.metrics import largest_error
from ttc.frontends.extras import needs_extra
from ttc.hardware.errors import DeviceError, TtcError
from ttc.models.zoo.catalog import RANDOM
from ttc.models.zoo.measuring import Stage, Trial, compare, replay_on_mock
from ttc.models.zoo.results import Job, Result, Setup
from ttc.models.zoo.sources import find_onnx
from ttc.runtime.devices.ttnn.mock import find_ttnn
from ttc.runtime.files import write_atomically
from ttc.runtime.report import report


def _trial(job: Job, stage: Stage) -> Trial:
    stage("loading")
    with needs_extra("zoo"):
        if path := None if job.model.startswith(RANDOM) else find_onnx(job.model):
            from ttc.models.zoo.from_onnx import try_onnx
        else:
            from ttc.models.zoo.from_transformers import try_transformers
    return try_onnx(path, job.setup, stage) if path else try_transformers(job.model, job.setup, stage)


def _measure(job: Job, result: Result, stage: Stage) -> None:
    trial = _trial(job, stage)
    reports = [report(program) for program in trial.programs]
    result.inputs, result.graphs, result.compile_seconds = trial.inputs, len(reports), round(trial.compile_seconds, 1)
    result.ops, result.host_ops = (sum(sum(each[key].values()) for each in reports) for key in ("ops", "host_ops"))
    result.estimated_us = round(sum(each["estimated_us"] for each in reports), 1)
    result.pcc, result.relative_error = (round(figure, 6) for figure in compare(trial.results, trial.expected))
    if job.mock and find_ttnn():
        stage("running on the mock device")
        try:
            for program in trial.programs:
                replay_on_mock(program)
            result.mock = "accepted"
        except DeviceError as error:
            result.mock, result.error = "rejected", str(error)
    if result.pcc < job.min_pcc:
        result.status, result.error = "inaccurate", f"the PCC is below {job.min_pcc}\n{result.error}".strip()
    elif result.relative_error > largest_error(job.min_pcc):
        result.status, result.error = "inaccurate", f"the scale or the offset is wrong\n{result.error}".strip()
    else:
        result.status = "rejected" if result.mock == "rejected" else "ok"


def _explained(error: BaseException) -> str:
    """Dynamo wraps ttc's errors in its own."""
    cause: BaseException | None = error
    while cause and not isinstance(cause, TtcError):
        cause = cause.__cause__ or cause.__context__
    if cause:
        return str(cause)
    place, text = traceback.extract_tb(error.__traceback__)[-1], str(error).strip().partition("\n\n")[0]
    return f"{type(error).__name__} at {os.path.basename(place.filename)}:{place.lineno}: {text}"


def _end_with_parent() -> None:
    while os.read(sys.stdin.fileno(), 1):
        pass
    os.killpg(os.getpid(), signal.SIGKILL)


def main(job_as_json: str, state: str) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    entries = json.loads(job_as_json)
    job = Job(**entries | {"setup": Setup(**entries["setup"])})
    result = Result(job.model)

    def stage(name: str) -> None:
        result.stage = name
        with write_atomically(state) as stream:
            stream.write(json.dumps(dataclasses.asdict(result)).encode())

    try:
        _measure(job, result, stage)
    except Exception as error:
        result.status, result.error = "failed", _explained(error)
    stage("done" if result.status != "failed" else result.stage)


if __name__ == "__main__":
    main(*sys.argv[1:])
