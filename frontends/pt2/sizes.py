"""Dynamic sizes. The file spells them and their guards as Python, of which only arithmetic is understood here."""

import ast
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

from ttc.frontends.request import OpenShape, Request
from ttc.hardware.errors import InputError
from ttc.hardware.tensors import Shape
from ttc.runtime.logs import logger

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.USub: operator.neg,
    ast.Not: operator.not_,
    ast.And: lambda *terms: all(terms),
    ast.Or: lambda *terms: any(terms),
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Integer": int,
    "Add": lambda *terms: sum(terms),
    "Mul": lambda *factors: math.prod(factors),
    "min": min,
    "max": max,
    "abs": abs,
}
_EXPORT_AGAIN = "Choose other sizes, or export the model for these."
_SPECIALISED = 2  # torch.export starts a range here, and lets 0 and 1 pass


def _value(node: ast.expr, sizes: Mapping[str, int]) -> Any:
    """Raises LookupError for all but arithmetic on numbers and on these sizes."""
    match node:
        case ast.Constant(int() | float() as number):
            return number
        case ast.BinOp(left, kind, right) | ast.Compare(left, [kind], [right]):
            return _OPERATORS[type(kind)](_value(left, sizes), _value(right, sizes))
        case ast.UnaryOp(kind, operand):
            return _OPERATORS[type(kind)](_value(operand, sizes))
        case ast.BoolOp(kind, terms):
            return _OPERATORS[type(kind)](*(_value(term, sizes) for term in terms))
        case ast.Call(ast.Name(function), arguments) if function in _FUNCTIONS:
            return _FUNCTIONS[function](*(_value(argument, sizes) for argument in arguments))
        case ast.Subscript(ast.Call(ast.Attribute(source, "size")), ast.Constant(position)):  # L['x'].size()[0]
            keys = [str(part.value) for part in ast.walk(source) if isinstance(part, ast.Constant)]
            return sizes[f"{'_'.join(keys[::-1]).lower()}[{position!r}]"]
    return sizes[_symbol(node)]


def _symbol(node: ast.AST) -> str:
    match node:
        case ast.Call(ast.Name("Symbol"), [ast.Constant(str() as name)]) | ast.Name(name):
            return name
    return ""


def _parsed(size: Mapping[str, Any]) -> ast.expr:
    return (
        ast.Constant(size["as_int"]) if "as_int" in size else ast.parse(size["as_expr"]["expr_str"], mode="eval").body
    )


def _declared(size: ast.expr, known: Mapping[str, int]) -> int | str | None:
    try:
        return _symbol(size) or _value(size, known)
    except LookupError:
        return None


def _open_shapes(formulas: Mapping[str, list[ast.expr]], request: Request) -> dict[str, OpenShape]:
    """A size such as `2 * s0` follows from the others, unless its input's shape is given."""
    symbols = {_symbol(part) for sizes in formulas.values() for size in sizes for part in ast.walk(size)}
    if unknown := next((name for name in request.dims if name not in symbols), None):
        listed = ", ".join(
            f"{name} [{', '.join(str(_declared(size, {}) or '?') for size in sizes)}]"
            for name, sizes in formulas.items()
        )
        raise InputError(
            f"the file has no dimension '{unknown}': PyTorch saves its own names for them, and not yours",
            remedy=f"Use those, or `--shape INPUT=4x8`. The inputs are: {listed}.",
        )
    given = request.by_name(list(formulas))
    known = {_symbol(size): n for name in given for size, n in zip(formulas[name], given[name]) if _symbol(size)}
    return {
        name: tuple(_declared(size, {} if name in given else {**known, **request.dims}) for size in sizes)
        for name, sizes in formulas.items()
    }


def fix_inputs(program: Mapping[str, Any], inputs: Mapping[str, str], request: Request) -> dict[str, Shape]:
    """The shape of each input, which the program must allow. `inputs` gives the graph's name for each."""
    described = program["graph_module"]["graph"]["tensor_values"]
    formulas = {name: [_parsed(size) for size in described[own]["sizes"]] for name, own in inputs.items()}
    shapes = request.fix(_open_shapes(formulas, request))
    places = [(name, d, size) for name, sizes in formulas.items() for d, size in enumerate(sizes)]
    known = {f"{inputs[name]}[{d}]": shapes[name][d] for name, d, _ in places}
    known |= {_symbol(size): shapes[name][d] for name, d, size in reversed(places) if _symbol(size)}
    for name, d, size in places:
        given, limits = shapes[name][d], program["range_constraints"].get(_symbol(size), {})
        low, high = limits.get("min_val") or 0, limits.get("max_val")
        wanted = known[_symbol(size)] if _symbol(size) else _declared(size, known)
        about = f"dimension {d} of input '{name}' is {given}, but"
        if wanted not in (None, given):
            raise InputError(f"{about} the other sizes make it {wanted}", remedy=_EXPORT_AGAIN)
        if (given < low and low > _SPECIALISED) or (high is not None and given > high):
            raise InputError(f"{about} was exported for {low} to {high or 'any size'}", remedy=_EXPORT_AGAIN)
    if any(not isinstance(size, ast.Constant) for _, _, size in places):
        _check_guards(program.get("guards_code", ()), known)
    return shapes


def _check_guards(guards: list[str], sizes: Mapping[str, int]) -> None:
    """A guard says for which sizes the model's Python takes the branches that the graph holds."""
    for guard in guards:
        if guard.endswith(" != 1"):  # torch.export supposes so of every dynamic size, and lets 1 pass all the same
            continue
        try:
            holds = _value(ast.parse(guard, mode="eval").body, sizes)
        except (LookupError, SyntaxError, ArithmeticError):
            logger.warning("ttc: this condition of the exported program is not checked: %.200r", guard)
            continue
        if not holds:
            raise InputError(f"the model was exported only for sizes where {guard}", remedy=_EXPORT_AGAIN)
