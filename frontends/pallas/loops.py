"""Branches and loops. Their turns follow from program ids and counters, so every thread of a core can take them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ttc.dialects.kit import Tensor
from ttc.passes.kernels.blocks import Array, Index, Int, Unsupported, greatest, least

_NO_DATA = "Use jnp.where for values. A kernel's branches and loops follow from program ids and counters alone."


def is_variable(atom: Any) -> bool:
    return not hasattr(atom, "val")


def _open(closed: Any) -> Any:
    return getattr(closed, "jaxpr", closed)


def _scratch(interpreter: Any, atom: Any, like: Tensor | None = None) -> Array:
    builder = interpreter.builder
    return builder.scratch(
        atom.aval.shape, str(atom.aval.dtype), "carried", like and builder.sides_for(like), is_rewritten=True
    )


def _write(interpreter: Any, arrays: Sequence[Array], values: Sequence[Any], atoms: Sequence[Any]) -> None:
    """All at once, although one may be made of another."""
    builder, buffers = interpreter.builder, {array.buffer for array in arrays}
    tensors = list(map(interpreter.tensor, values, atoms))
    for n, (array, x) in enumerate(zip(arrays, tensors)):
        read = {each.buffer for each in builder.values.arrays_of(x)} & buffers
        if read & {each.buffer for each in arrays[:n]} or interpreter.reads_elsewhere(x, array):
            tensors[n] = builder.read(builder.kept(x))
    for array, x in zip(arrays, tensors):
        builder.assign({array: x})


def _cond(interpreter: Any, equation: Any, operands: list[Any]) -> Sequence[Any]:
    (index, *given), branches, builder = operands, equation.params["branches"], interpreter.builder
    if isinstance(index, int):
        return interpreter.run(branches[min(max(index, 0), len(branches) - 1)], given)
    if not isinstance(index, Index):
        raise Unsupported("a kernel cannot branch on data", remedy=_NO_DATA)
    index, results = least(greatest(index, 0), len(branches) - 1), [_scratch(interpreter, x) for x in equation.outvars]
    for number, branch in enumerate(branches):
        with builder.loop(greatest(index, number), least(index, number) + 1):
            _write(interpreter, results, interpreter.run(branch, given), equation.outvars)
    return list(map(builder.read, results))


def _step(body: Any, carry: Any, result: Any) -> int | None:
    """What each turn adds to an integer."""
    if result is carry:
        return 0
    for equation in body.eqns:
        if equation.outvars == [result] and equation.primitive.name == "add" and equation.invars[0] is carry:
            return None if is_variable(equation.invars[1]) else int(equation.invars[1].val)
    return None


def _repeat(
    interpreter: Any, closed: Any, constants: Sequence[Any], carries: Sequence[Any], turns: Int
) -> Sequence[Any]:
    builder, body = interpreter.builder, _open(closed)
    atoms = body.invars[len(constants) :]
    steps = [
        _step(body, *pair) if isinstance(x, Index | int) else None for x, *pair in zip(carries, atoms, body.outvars)
    ]
    kept = [n for n, step in enumerate(steps) if step is None]
    arrays = {n: _scratch(interpreter, atoms[n], interpreter.tensor(carries[n], atoms[n])) for n in kept}

    def write(values: Sequence[Any]) -> None:
        _write(interpreter, list(arrays.values()), [values[n] for n in kept], [atoms[n] for n in kept])

    def after(turn: Int) -> list[Any]:
        return [builder.read(arrays[n]) if step is None else carries[n] + turn * step for n, step in enumerate(steps)]

    write(carries)
    with builder.loop(0, turns) as turn:
        write(interpreter.run(closed, [*constants, *after(turn)]))
    return after(turns)


def _scan(interpreter: Any, equation: Any, operands: list[Any]) -> Sequence[Any]:
    body, count = _open(equation.params["jaxpr"]), len(equation.outvars)
    pairs = zip((*equation.invars, *equation.outvars), (*body.invars, *body.outvars))
    if any(outer.aval.shape != inner.aval.shape for outer, inner in pairs):
        raise Unsupported(
            "a kernel's scan cannot go over arrays", remedy="Use jax.lax.fori_loop, and read from references."
        )
    first = len(operands) - count
    return _repeat(interpreter, equation.params["jaxpr"], operands[:first], operands[first:], equation.params["length"])


def _while(interpreter: Any, equation: Any, operands: list[Any]) -> Sequence[Any]:
    params = equation.params
    test, body, first = (
        _open(params["cond_jaxpr"]),
        _open(params["body_jaxpr"]),
        params["cond_nconsts"] + params["body_nconsts"],
    )
    carries = operands[first:]
    steps = [_step(body, *pair) for pair in zip(body.invars[params["body_nconsts"] :], body.outvars)]
    fixed = [(x, 0) for x in operands[: params["cond_nconsts"]]]
    known = dict(zip(test.invars, (*fixed, *zip(carries, steps))))
    if [each.primitive.name for each in test.eqns] == ["lt"]:
        (start, step), (stop, moves) = (known[x] if is_variable(x) else (int(x.val), 0) for x in test.eqns[0].invars)
        if isinstance(start, Index | int) and isinstance(stop, Index | int) and (step or 0) > 0 == moves:
            turns = (greatest(stop - start, 0) + (step - 1)) // step
            return _repeat(interpreter, params["body_jaxpr"], operands[params["cond_nconsts"] : first], carries, turns)
    raise Unsupported("a kernel's loop must count up to a bound, as jax.lax.fori_loop does", remedy=_NO_DATA)


RULES: dict[str, Callable[[Any, Any, list[Any]], Sequence[Any]]] = {"cond": _cond, "scan": _scan, "while": _while}
