"""PyTorch's own sample inputs for each of its operators, through the tt backend, against eager mode.

python benchmarks/torch_ops.py [NAME...] [--samples N] [--dtype bfloat16] [--gradients]      (needs expecttest)
"""

import argparse
import itertools
import logging
import sys
import warnings
from collections import Counter

import torch
from functorch.compile import aot_function, make_boxed_func
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

from ttc.frontends.torch import recording
from ttc.frontends.torch.compiled import CompiledGraph
from ttc.frontends.torch_options import Settings
from ttc.hardware.errors import TtcError
from ttc.runtime.report import report

TOLERANCES = {torch.float32: 5e-3, torch.bfloat16: 5e-2}  # of the largest value; float32 products keep 10 bits
FREE_SIGNS = ("svd", "pca", "linalg.svd", "linalg.eig")
UNINITIALISED = ("empty", "resize")
AS_CAPTURED = "as PyTorch's captured graph, which differs from eager mode"
WORST_FIRST = "crashed", "wrong", "refused", AS_CAPTURED, "right, on the host", "right"


def results(function, tensors: list[torch.Tensor], gradients: bool) -> list[torch.Tensor]:
    torch.manual_seed(42)  # as the samples of random ops do
    tensors = [x.detach().clone().requires_grad_(gradients and x.is_floating_point()) for x in tensors]
    found = [x for x in pytree.tree_leaves(function(*tensors)) if isinstance(x, torch.Tensor)]
    if roots := [x for x in found if x.requires_grad and x.is_floating_point()]:
        weights = [torch.linspace(0.5, 1.5, x.numel()).reshape(x.shape).to(x.dtype) for x in roots]
        leaves = [x for x in tensors if x.requires_grad]
        found += torch.autograd.grad(roots, leaves, weights, materialize_grads=True)
    return [x.detach() for x in found]


def agree(found: torch.Tensor, expected: torch.Tensor, tolerance: float) -> bool:
    if (found.shape, found.dtype) != (expected.shape, expected.dtype):
        return False
    if not expected.numel() or not (expected.is_floating_point() or expected.is_complex()):
        return torch.equal(found, expected)
    margin = tolerance * max(expected.abs().nan_to_num(0, 0, 0).max().item(), 0.01)
    return torch.allclose(found, expected, rtol=0, atol=margin, equal_nan=True)


def verdict(op, sample, arguments: argparse.Namespace) -> tuple[str, str]:
    leaves, tree = pytree.tree_flatten(((sample.input, *sample.args), sample.kwargs))
    tensors = [x for x in leaves if isinstance(x, torch.Tensor)]

    def function(*given: torch.Tensor):
        remaining = iter(given)
        args, kwargs = tree.unflatten([next(remaining) if isinstance(x, torch.Tensor) else x for x in leaves])
        result = op.op(*args, **kwargs)
        # The signs of singular vectors and eigenvectors are free, and PyTorch's sample says how to leave them out.
        return sample.output_process_fn_grad(result) if op.name.startswith(FREE_SIGNS) else result

    def run(compiler):
        return results(aot_function(function, compiler), tensors, arguments.gradients and op.supports_autograd)

    reached = []

    def ours(graph, examples):
        reached.append(graph)
        return make_boxed_func(CompiledGraph(graph, "main", Settings.resolve({})))

    try:
        expected = results(function, tensors, arguments.gradients and op.supports_autograd)
        with recording() as programs:
            found = run(ours)
    except TtcError as error:
        return "refused", error.cause
    except Exception as error:
        return ("crashed", repr(error)) if reached else ("not captured", "")
    tolerance = TOLERANCES.get(getattr(torch, arguments.dtype), 5e-3)
    for position, (ours_, theirs) in enumerate(itertools.zip_longest(found, expected)):
        if not agree(ours_, theirs, tolerance):
            if agree(ours_, run(lambda graph, examples: make_boxed_func(graph))[position], tolerance):
                return AS_CAPTURED, sample.summary()
            return "wrong", f"result {position} of {sample.summary()}"
    host_ops = [name for program in programs for name in report(program)["host_ops"]]
    return ("right, on the host", " ".join(host_ops)) if host_ops else ("right", "")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="beginnings of operators' names")
    parser.add_argument("--samples", type=int, default=2, help="for each operator")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--gradients", action="store_true")
    arguments, counts = parser.parse_args(), Counter[str]()
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    dtype, samples_by_kind = getattr(torch, arguments.dtype), Counter[str]()
    for op in op_db:
        chosen = op.full_name.startswith(tuple(arguments.names or [""])) and op.supports_dtype(dtype, "cpu")
        if not chosen or any(word in op.name for word in UNINITIALISED):
            continue
        samples = list(itertools.islice(op.sample_inputs("cpu", dtype), 200))
        picked = torch.randperm(len(samples), generator=torch.Generator().manual_seed(0))[: arguments.samples]
        verdicts = [found for n in picked if (found := verdict(op, samples[n], arguments))[0] in WORST_FIRST]
        samples_by_kind.update(kind for kind, _ in verdicts)
        if verdicts:
            kind, detail = min(verdicts, key=lambda found: WORST_FIRST.index(found[0]))
            counts[kind] += 1
            if kind != "right":
                print(f"{op.full_name}: {kind}: {detail[:200]}", flush=True)
    running = sum(samples_by_kind[kind] for kind in WORST_FIRST[3:]) / max(samples_by_kind.total(), 1)
    print(f"operators: {dict(counts)}\nsamples: {dict(samples_by_kind)}; {running:.1%} run")
    return int(bool(counts["wrong"] or counts["crashed"]))


if __name__ == "__main__":
    sys.exit(main())
