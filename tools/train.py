"""Trains a model as a YAML config says, or goes on from the latest checkpoint in its output folder."""

import argparse
import dataclasses
import os
import sys
import traceback
from pathlib import Path

from ttc.frontends.extras import needs_extra
from ttc.hardware.errors import InputError, TtcError
from ttc.tools.flags import add_option_flags, read_options
from ttc.tools.inputs import positive
from ttc.tools.outputs import is_standard_output, refuse_overwriting


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", type=Path, metavar="CONFIG.yaml")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="such as steps=20 optimizer.lr=1e-3")
    parser.add_argument("-o", "--output", metavar="FOLDER", help="default: the config's `output`, or runs/CONFIG")
    parser.add_argument("--device", choices=("sim", "ttnn", "cpu"), help="default: a card if there is one, else sim")
    parser.add_argument("--dry-run", action="store_true", help="only compile, and show peak DRAM and estimated time")
    start = parser.add_mutually_exclusive_group()
    start.add_argument("--restart", action="store_true", help="remove the folder's checkpoints, and start anew")
    start.add_argument("--allow-changes", action="store_true", help="resume although the config or text has changed")
    parser.add_argument("--coordinator", metavar="ADDRESS:PORT", help="of host 0, for a run on several hosts")
    parser.add_argument("--hosts", type=positive, default=1, metavar="N", help="how many run this command")
    parser.add_argument("--host", type=int, default=0, metavar="I", help="which of them this is, from 0")
    add_option_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    with needs_extra("train"):
        from ttc.models.training.config_file import read_config

    output = [f"output={arguments.output}"] if arguments.output else []
    config, options = read_config(arguments.config, arguments.overrides + output), read_options(arguments)
    if is_standard_output(config.output or ""):
        raise InputError("a run writes a folder, which standard output cannot hold", remedy="Give -o a folder.")

    import jax

    # JAX and the plugin read all of these when the first device is asked for.
    on_cpu = arguments.device == "cpu"
    jax.config.update("jax_platforms", "cpu" if on_cpu else "cpu,tt")
    if arguments.hosts > 1 or arguments.coordinator or arguments.host:
        _join(arguments)
    if on_cpu and config.mesh.chips > 1:
        jax.config.update("jax_num_cpu_devices", config.mesh.chips)
    if arguments.device and not on_cpu:
        os.environ["TTC_DEVICE"] = arguments.device
    if arguments.target or "target" in dict(arguments.option):
        os.environ["TTC_TARGET"] = options.target

    with needs_extra("train"):
        import matplotlib  # noqa: F401 (now, and not after hours of training)

        from ttc.models.training.display import Display
        from ttc.models.training.loop import Launch, train
        from ttc.models.training.metrics import METRICS

    metrics = Path(config.output or "runs", METRICS).expanduser()
    refuse_overwriting(metrics, [arguments.config, config.data.path or ""])

    compiler_options = {f"tt_{name}": value for name, value in dataclasses.asdict(options).items() if name != "target"}
    launch = Launch(
        platform="cpu" if on_cpu else "tt",
        compiler_options={} if on_cpu else compiler_options,
        restart=arguments.restart,
        allow_changes=arguments.allow_changes,
        dry_run=arguments.dry_run,
    )
    _ignore_late_transfers()
    try:
        train(config, launch, Display(quiet=arguments.host > 0))
    except Exception as error:
        if arguments.hosts > 1:  # at a usual exit, JAX would wait minutes for the others
            print(error if isinstance(error, TtcError) else traceback.format_exc(), file=sys.stderr, flush=True)
            os._exit(1)
        raise
    return 0


def _join(arguments: argparse.Namespace) -> None:
    import jax

    if not arguments.coordinator or not 0 <= arguments.host < arguments.hosts or arguments.device == "cpu":
        remedy = "Give each the same --coordinator and --hosts, and its own --host."
        raise InputError("several hosts need a coordinator, a number each, and the device `tt`", remedy=remedy)
    jax.config.update("jax_platforms", "tt,cpu")  # Orbax's barriers run on the default backend
    jax.config.update("jax_cpu_collectives_implementation", None)
    address = arguments.coordinator
    how = {"cluster_detection_method": "deactivate", "coordinator_bind_address": address}
    jax.distributed.initialize(address, arguments.hosts, arguments.host, **how)  # type: ignore[arg-type]


def _ignore_late_transfers() -> None:
    """Orbax closes its event loop when one array fails, and TensorStore then prints a traceback for each other one."""
    earlier = sys.unraisablehook
    sys.unraisablehook = lambda late: None if str(late.exc_value) == "Event loop is closed" else earlier(late)
