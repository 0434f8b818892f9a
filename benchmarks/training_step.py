"""The estimated training step of NanoGPT, from shapes alone, and the calls that take most of it.

    python benchmarks/training_step.py [float32] [bfloat16] [mixed] [--batch N] [--sequence N] [--checkpoint] [--top N]

`mixed` computes in bfloat16 and keeps float32 weights. Nothing is run: every time but TTML's is an estimate.
"""

import argparse
import os
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ["JAX_PLATFORMS"] = "cpu,tt"

import jax
import jax.numpy as jnp
import optax

import ttc
from ttc.hardware.estimate import estimate
from ttc.hardware.targets import target_named
from ttc.runtime import binary

LAYERS, HEADS, WIDTH, VOCABULARY = 6, 6, 384, 96
# Tenstorrent's tt-vscode-toolkit, lesson "multi-device training": tt-train on one chip of a p300c, tt-metal 0.73.
TTML_MS, TTML_BATCH, TTML_SEQUENCE = 74.4, 64, 256
PRECISIONS = {"float32": ("float32", "float32"), "bfloat16": ("bfloat16", "bfloat16"), "mixed": ("float32", "bfloat16")}


def weights(dtype: str, sequence: int) -> dict[str, Any]:
    def of(*shape: int) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(shape, dtype)

    sizes = {"qkv": (1, 3), "out": (1, 1), "up": (1, 4), "down": (4, 1)}
    block = {name: (of(a * WIDTH, b * WIDTH), of(b * WIDTH)) for name, (a, b) in sizes.items()}
    norm = of(WIDTH), of(WIDTH)
    tables = {"tokens": of(VOCABULARY, WIDTH), "positions": of(sequence, WIDTH), "head": of(WIDTH, VOCABULARY)}
    return {**tables, "norm": norm, "blocks": [{**block, "first": norm, "second": norm}] * LAYERS}


def dense(x: jax.Array, layer: Any) -> jax.Array:
    return x @ layer[0] + layer[1]


def normalised(x: jax.Array, layer: Any) -> jax.Array:
    centred = x - x.mean(-1, keepdims=True)
    return centred * jax.lax.rsqrt(jnp.square(centred).mean(-1, keepdims=True) + 1e-5) * layer[0] + layer[1]


def training_step(dtype: str, optimiser: Any, arguments: argparse.Namespace) -> Callable[..., Any]:
    def dropped(x: jax.Array, key: jax.Array) -> jax.Array:
        kept = 1 - arguments.dropout
        return jnp.where(jax.random.bernoulli(key, kept, x.shape), x / kept, 0) if kept < 1 else x

    def block(x: jax.Array, p: Any, keys: jax.Array) -> jax.Array:
        parts = jnp.split(dense(normalised(x, p["first"]), p["qkv"]), 3, -1)
        q, k, v = (part.reshape(*x.shape[:2], HEADS, -1).transpose(0, 2, 1, 3) for part in parts)
        scores = jnp.where(jnp.tri(x.shape[1], dtype=bool), q @ k.mT * q.shape[-1] ** -0.5, jnp.finfo(dtype).min)
        attended = (dropped(jax.nn.softmax(scores), keys[0]) @ v).transpose(0, 2, 1, 3).reshape(x.shape)
        x += dropped(dense(attended, p["out"]), keys[1])
        return x + dropped(dense(jax.nn.gelu(dense(normalised(x, p["second"]), p["up"])), p["down"]), keys[2])

    def loss(params: Any, key: jax.Array, tokens: jax.Array, targets: jax.Array) -> jax.Array:
        params = jax.tree.map(lambda p: p.astype(dtype), params)
        x = params["tokens"][tokens] + params["positions"]
        for p, keys in zip(params["blocks"], jax.random.split(key, (LAYERS, 3))):
            x = (jax.checkpoint(block) if arguments.checkpoint else block)(x, p, keys)
        logits = normalised(x, params["norm"]) @ params["head"]
        return optax.softmax_cross_entropy_with_integer_labels(logits.astype("float32"), targets).mean()

    def step(params: Any, state: Any, *batch: jax.Array) -> Any:
        value, grads = jax.value_and_grad(loss)(params, *batch)
        updates, state = optimiser.update(grads, state, params)
        return optax.apply_updates(params, updates), state, value

    return step


def print_dearest(program: Any, count: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        program.save(path := Path(folder, "step.ttnn"))
        stored = binary.load(path)
    times: Counter[str] = Counter()
    for op in stored.main.walk():
        if op.name.startswith("ttnn.") and op.name != "ttnn.deallocate":
            inputs, results = (
                " ".join(str(list(value.spec.shape)) for value in side) for side in (op.inputs, op.results)
            )
            times[f"{op.name} {inputs} -> {results}"] += round(estimate(op, target_named(stored.target).chip).ns)
    for call, ns in times.most_common(count):
        print(f"  {ns / 1e6:6.2f} ms  {call}")


def measure(precision: str, arguments: argparse.Namespace) -> None:
    (stored, computed), optimiser = PRECISIONS[precision], optax.adamw(3e-4)
    params, tokens = (
        weights(stored, arguments.sequence),
        jax.ShapeDtypeStruct((arguments.batch, arguments.sequence), "int32"),
    )
    step = jax.jit(training_step(computed, optimiser, arguments), donate_argnums=(0, 1))
    lowered = step.lower(
        params, jax.eval_shape(optimiser.init, params), jax.ShapeDtypeStruct((2,), "uint32"), tokens, tokens
    )
    program = ttc.compile(lowered.as_text(), target=arguments.target)
    facts = program.report()
    print(
        f"{precision}: estimated {facts['estimated_us'] / 1e3:.1f} ms, roofline {facts['bound_us'] / 1e3:.1f} ms, "
        f"{sum(facts['ops'].values())} calls, {facts['dram_bytes'] / 1e9:.1f} GB of DRAM traffic, "
        f"peak DRAM {facts['peak_dram_bytes'] / 1e9:.2f} GB",
        flush=True,
    )
    if arguments.top:
        print_dearest(program, arguments.top)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "precisions", nargs="*", metavar="PRECISION", help=f"of {', '.join(PRECISIONS)}; by default all"
    )
    parser.add_argument("--batch", type=int, default=TTML_BATCH)
    parser.add_argument("--sequence", type=int, default=TTML_SEQUENCE)
    parser.add_argument("--dropout", type=float, default=0.2)
    parser.add_argument("--checkpoint", action="store_true", help="recompute each block in the backward pass")
    parser.add_argument("--target", default="p150")
    parser.add_argument("--top", type=int, default=0, metavar="N", help="list the N dearest kinds of call")
    arguments = parser.parse_args()
    if unknown := set(arguments.precisions) - set(PRECISIONS):
        parser.error(f"unknown precision {min(unknown)}")
    for precision in arguments.precisions or PRECISIONS:
        measure(precision, arguments)
    print(f"TTML, measured at batch {TTML_BATCH} and sequence {TTML_SEQUENCE} on one chip of a p300c: {TTML_MS} ms")


if __name__ == "__main__":
    main()
