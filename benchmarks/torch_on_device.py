"""What the host spends on pretrained PyTorch models that lie on `tt`, beside PyTorch alone. Times are CPU time.

    python benchmarks/torch_on_device.py [generation] [lora]      (lora needs peft)

It fails where SmolLM2 takes more than twice as long to compile as with aot_eager, or ttc's share of a steady token more
than a tenth of an eager one. It also fails where a LoRA step of DistilBERT moves more than its batch and its loss, or
leaves eager mode's losses.
"""

import argparse
import copy
import functools
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

os.environ["TTC_PROGRAM_CACHE_MB"] = "0"

import torch
import transformers

import ttc
from ttc.frontends.torch.device.graphs import DeviceGraph
from ttc.hardware.tensors import DRAM
from ttc.runtime.devices.sim import Simulator

MOST_COMPILING, MOST_HOST, MOST_LOSS_ERROR = 2, 0.1, 0.02
TOKENS, FIRST_STEADY, STEPS = 24, 3, 6


class Clock:
    """Adds up the time in the functions that it wraps."""

    seconds = 0.0

    def around(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*arguments: Any, **named: Any) -> Any:
            start = time.process_time()
            try:
                return function(*arguments, **named)
            finally:
                self.seconds += time.process_time() - start

        return timed


def generate(backend: str) -> None:
    """Prints the time of compiling, that of a steady call of the model, and ttc's share of that."""
    simulator, ours, bind = Clock(), Clock(), Simulator.bind

    def bind_idle(device: Simulator, op: Any) -> Callable[..., Any]:
        """In steady calls, each op gives its last results again, so the simulator takes no time and evicts no cache."""
        kernel, last = simulator.around(bind(device, op)), []

        def run(*handles: Any) -> Any:
            if len(calls) >= FIRST_STEADY and last:
                return last
            results = kernel(*handles)
            last[:] = [x if value.spec.memory == DRAM else None for x, value in zip(results, op.results)]
            return results

        return run

    Simulator.bind, Simulator.upload = bind_idle, simulator.around(Simulator.upload)
    Simulator.download = simulator.around(Simulator.download)
    DeviceGraph.__call__ = ours.around(DeviceGraph.__call__)
    device, calls = "tt" if backend == "tt" else "cpu", []
    model = transformers.AutoModelForCausalLM.from_pretrained(
        "HuggingFaceTB/SmolLM2-135M-Instruct", dtype=torch.bfloat16
    )
    forward = (
        model.to(device).forward if backend == "eager" else torch.compile(model.to(device).forward, backend=backend)
    )

    def measured(**given: Any) -> Any:
        start, simulator.seconds, ours.seconds = time.process_time(), 0, 0
        result = forward(**given)
        calls.append((time.process_time() - start - simulator.seconds, ours.seconds - simulator.seconds))
        return result

    model.forward, cache = functools.wraps(model.forward)(measured), transformers.StaticCache(model.config, 256)
    model.generate(
        torch.arange(5, 21, device=device)[None], min_new_tokens=TOKENS, max_new_tokens=TOKENS, past_key_values=cache
    )
    steady, own = (statistics.median(column) for column in zip(*calls[FIRST_STEADY:]))
    print(sum(whole - steady for whole, _ in calls[:FIRST_STEADY]), steady, own)


def generation() -> bool:
    """Each backend has a process of its own, so none finds PyTorch's caches warm."""
    said = (
        subprocess.check_output([sys.executable, __file__, "--backend", name]) for name in ("eager", "aot_eager", "tt")
    )
    eager, plain, ours = ([*map(float, line.split())] for line in said)
    print(f"compiling: {ours[0]:.1f} s, {ours[0] / plain[0]:.2f} times aot_eager's {plain[0]:.1f} s")
    print(f"a token: {ours[2] * 1e3:.1f} ms in ttc, {ours[2] / eager[1]:.3f} of eager's {eager[1] * 1e3:.0f} ms")
    print(f"with PyTorch's guards and wrappers: {ours[1] * 1e3:.1f} ms, {ours[1] / eager[1]:.3f} of it")
    return ours[0] <= MOST_COMPILING * plain[0] and ours[2] < MOST_HOST * eager[1]


def lora() -> bool:
    import peft

    torch.manual_seed(0)
    dry = dict.fromkeys(("dropout", "attention_dropout", "seq_classif_dropout"), 0.0)  # masks come from the host
    base = transformers.AutoModelForSequenceClassification.from_pretrained("distilbert/distilbert-base-uncased", **dry)
    model = peft.get_peft_model(base, peft.LoraConfig(task_type="SEQ_CLS", target_modules=["q_lin", "v_lin"])).train()
    batch = {"input_ids": torch.randint(1000, 20000, (4, 32)), "labels": torch.tensor([0, 1, 1, 0])}
    batch["attention_mask"] = (torch.arange(32) < torch.tensor([[32], [20], [27], [9]])).long()

    def train(own: Any, device: str) -> tuple[list[float], Any]:
        trained = [x for x in own.to(device).parameters() if x.requires_grad]
        forward = torch.compile(own, backend="tt") if device == "tt" else own
        optimizer, losses = torch.optim.AdamW(trained, 1e-3), []
        for _ in range(STEPS):
            with ttc.counting() as count:
                optimizer.zero_grad()
                loss = forward(**{name: x.to(device) for name, x in batch.items()}).loss
                loss.backward()
                torch.nn.utils.clip_grad_norm_(trained, 1)
                optimizer.step()
                losses.append(loss.item())
        return losses, count

    (expected, _), (found, last) = train(copy.deepcopy(model), "cpu"), train(model, "tt")
    error, own = max(abs(a - b) for a, b in zip(found, expected)) / expected[0], sum(x.nbytes for x in batch.values())
    print(f"losses from {found[0]:.4f} to {found[-1]:.4f}, within {error:.3%} of eager's")
    print(f"a step: {last.bytes_to_device:,} bytes in, for a batch of {own:,}, and {last.bytes_from_device} back")
    return error <= MOST_LOSS_ERROR and last.bytes_to_device + last.bytes_from_device <= own + 4 and not last.compiled


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["generation", "lora"])
    parser.add_argument("--backend", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.backend:
        generate(given.backend)
        return 0
    return int(False in [{"generation": generation, "lora": lora}[part]() for part in given.parts])


if __name__ == "__main__":
    sys.exit(main())
