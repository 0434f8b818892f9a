"""Small random Hugging Face architectures through torch.compile, against eager float32.

python benchmarks/torch_models.py [NAME...] [--dtype float32] [--train] [--mock] [--ops]
"""

import argparse
import copy
import sys
import time
import warnings
from collections import Counter
from pathlib import Path

import torch

from ttc.frontends.torch import recording
from ttc.runtime.report import report

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.torch_architectures import ARCHITECTURES, build, first_result, in_dtype, pcc  # noqa: E402

GOOD_PCC = 0.99


def outcome(model: torch.nn.Module, run: torch.nn.Module, inputs: dict, train: bool) -> torch.Tensor:
    """The model's result, or the gradients of a fixed random projection of it."""
    torch.manual_seed(1)
    with torch.set_grad_enabled(train):
        result = first_result(run(**inputs)).float()
    if not train:
        return result
    (result * torch.randn(result.shape, generator=torch.Generator().manual_seed(2))).sum().backward()
    # PyTorch's compiled graphs give zeros for a parameter that only an unused result needs, and eager mode nothing.
    return torch.cat([(0 * p if p.grad is None else p.grad).float().flatten() for p in model.parameters()])


def measure(name: str, arguments: argparse.Namespace) -> bool:
    model, inputs = build(name)
    dtype = getattr(torch, arguments.dtype)
    ours = copy.deepcopy(model.train(arguments.train)).to(dtype)
    expected, started = outcome(model, model, inputs, arguments.train), time.process_time()
    torch.compiler.reset()
    with recording() as programs:
        found = outcome(ours, torch.compile(ours, backend="tt"), in_dtype(inputs, dtype), arguments.train)
    seconds, reports = time.process_time() - started, [report(program) for program in programs]
    ops, host_ops = (sum((Counter(entry[key]) for entry in reports), Counter()) for key in ("ops", "host_ops"))
    print(
        f"{name:22} PCC {pcc(found, expected):.5f}  programs {len(programs):2}  ops {ops.total():4}  "
        f"host ops {dict(host_ops) or 0}  {seconds:.1f} s",
        flush=True,
    )
    if arguments.ops:
        print("   ", ", ".join(f"{op.removeprefix('ttnn.')} {count}" for op, count in ops.most_common()))
    if arguments.mock:
        from support.real_ttnn import replay

        for program in programs:
            replay(program)
    return pcc(found, expected) >= GOOD_PCC and bool(programs) and not host_ops


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(ARCHITECTURES), help="model types of transformers")
    parser.add_argument("--dtype", default="bfloat16", choices=("bfloat16", "float32"))
    parser.add_argument("--train", action="store_true", help="compare the gradients of all parameters")
    parser.add_argument("--mock", action="store_true", help="also replay each program on the mock device")
    parser.add_argument("--ops", action="store_true", help="list the ttnn calls")
    arguments, failed = parser.parse_args(), []
    warnings.simplefilter("ignore")
    for name in arguments.names:
        try:
            failed += [] if measure(name, arguments) else [name]
        except Exception as error:
            failed.append(name)
            print(f"{name:22} {type(error).__name__}: {str(error)[:500]}", flush=True)
    print(f"{len(arguments.names) - len(failed)} of {len(arguments.names)} pass", *failed)
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
