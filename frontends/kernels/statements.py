"""Turns a thread's function into IR. Its statements are read here; Python itself evaluates their expressions."""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any

from ttc.frontends.kernels.buffers import Buffer
from ttc.frontends.kernels.integers import Integer, Share, operand
from ttc.frontends.kernels.tiles import Product, Register, Tile, maximum, minimum, register_of
from ttc.frontends.kernels.tracing import Thread, refusal
from ttc.hardware.errors import CompileError, TtcError

_SUPPORTED = (
    "A thread has assignments, calls, `for` over range() or share(), and `if` on what is known at compile time."
)
_IN_PLACE: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    **{ast.BitAnd: operator.and_, ast.BitOr: operator.or_, ast.BitXor: operator.xor},
    **{
        ast.LShift: operator.lshift,
        ast.RShift: operator.rshift,
        ast.FloorDiv: operator.floordiv,
        ast.Mod: operator.mod,
    },
}


def _extreme(builtin: Callable[..., Any], ours: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    """Python's own would have to compare what is known only on a core."""
    return lambda *values, **named: (
        functools.reduce(ours, values)
        if any(isinstance(x, Integer | Tile) for x in values)
        else builtin(*values, **named)
    )


def location_of(function: Any) -> str:
    return f"{function.__code__.co_filename}:{function.__code__.co_firstlineno}:1"


def named_buffers(function: Any) -> dict[int, str]:
    return {value.number: name for name, value in _closure(function).items() if isinstance(value, Buffer)}


def _closure(function: Any) -> dict[str, Any]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        with contextlib.suppress(ValueError):  # never assigned
            values[name] = cell.cell_contents
    return values


def _definition(function: Any) -> ast.FunctionDef:
    """With the lines and columns of its file."""
    try:
        lines, first = inspect.getsourcelines(function)
    except OSError:
        remedy = "Define the kernel in a file or a notebook."
        raise CompileError("cannot read this thread's source", location=location_of(function), remedy=remedy) from None
    is_indented = lines[0][0].isspace()
    with contextlib.suppress(SyntaxError):
        node: Any = ast.parse("\n" * (first - 1 - is_indented) + "if True:\n" * is_indented + "".join(lines)).body[0]
        if isinstance(node := node.body[0] if is_indented else node, ast.FunctionDef) and not node.args.args:
            return node
    raise CompileError("a thread is a `def` without parameters", location=location_of(function))


class Translator:
    def __init__(self, function: Any, thread: Thread) -> None:
        self._function, self._thread = function, thread
        self._names = (
            {"min": _extreme(min, minimum), "max": _extreme(max, maximum)} | function.__globals__ | _closure(function)
        )
        for name in function.__code__.co_varnames + function.__code__.co_cellvars:  # as in Python, these hide globals
            self._names.pop(name, None)
        self._scopes: list[set[str]] = [set()]  # the names first assigned in the thread, and in each open loop

    def translate(self) -> None:
        self._block(_definition(self._function).body)

    def _block(self, statements: Sequence[ast.stmt]) -> None:
        for statement in statements:
            self._locate(statement)
            try:
                self._statement(statement)
            except TtcError:
                raise
            except Exception as error:
                raise refusal(f"{type(error).__name__}: {error}") from error
            self._thread.release_popped()

    def _locate(self, node: ast.stmt) -> None:
        self._thread.location = f"{self._function.__code__.co_filename}:{node.lineno}:{node.col_offset + 1}"

    def _statement(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Expr(value):
                self._evaluate(value)
            case ast.Assign([target], value):
                self._assign(target, self._evaluate(value))
            case ast.AugAssign(ast.Name(name), kind, value) if type(kind) in _IN_PLACE:
                old, given = (
                    self._evaluate(ast.copy_location(ast.Name(name, ast.Load()), statement)),
                    self._evaluate(value),
                )
                if isinstance(kind, ast.Add) and isinstance(given, Product) and self._is_own_tile(name):
                    given.add_to(register_of(old, False))
                else:
                    self._bind(name, _IN_PLACE[type(kind)](old, given))
            case ast.If(test, body, otherwise):
                self._block(body if self._evaluate(test) else otherwise)
            case ast.For(ast.Name(name), _, _, []):
                self._loop(name, statement)
            case ast.Pass():
                pass
            case _:
                raise refusal(f"a kernel cannot have `{ast.unparse(statement).splitlines()[0]}`", _SUPPORTED)

    def _evaluate(self, expression: ast.expr) -> Any:
        for node in ast.walk(expression):
            if isinstance(node, ast.NamedExpr | ast.Yield | ast.YieldFrom | ast.Await):
                raise refusal(f"a kernel cannot have `{ast.unparse(node)}`", _SUPPORTED)
        code = compile(ast.Expression(expression), self._function.__code__.co_filename, "eval")
        return eval(code, self._names)  # the caller's own function, as it is being traced

    def _is_own_tile(self, name: str) -> bool:
        return isinstance(self._names.get(name), Register)

    def _assign(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(name):
                self._bind(name, value)
            case ast.Subscript(tensor, index):
                self._evaluate(tensor)[self._evaluate(index)] = value
            case ast.Tuple(targets):
                for each, part in list(zip(targets, map(self._settled, value), strict=True)):
                    self._assign(each, part)
            case _:
                raise refusal(f"a kernel cannot assign to `{ast.unparse(target)}`", _SUPPORTED)

    def _settled(self, value: Any) -> Any:
        """A named tile has a register of its own, so no pop and no other assignment changes it."""
        if isinstance(value, Register) and any(
            value is self._names.get(name) for scope in self._scopes for name in scope
        ):
            return Register(self._thread.tile("copy_dest_values", value.register()), value.is_integer)
        if isinstance(value, Tile):
            return value if isinstance(value, Register) else Register(value.register(), value.is_integer)
        if isinstance(value, tuple | list) and any(isinstance(item, Tile) for item in value):
            raise refusal("give each tile a name of its own")
        return value

    def _bind(self, name: str, value: Any) -> None:
        if not any(name in scope for scope in self._scopes[:-1]):
            self._names[name] = self._settled(value)
            self._scopes[-1].add(name)
        elif self._is_own_tile(name):
            self._thread.emit(
                "copy_dest_values", register_of(value, self._names[name].is_integer), self._names[name].register()
            )
        else:
            remedy = "Only a tile can be carried from turn to turn: start from full(0), or work from the counter."
            raise refusal(f"a loop cannot change '{name}', which was set outside it", remedy)

    def _loop(self, counter: str, loop: ast.For) -> None:
        opened: contextlib.AbstractContextManager[Any]
        match loop.iter:
            case ast.Call(ast.Name("range"), [*bounds], []) if 1 <= len(bounds) <= 3:
                numbers: list[Any] = [operand(self._evaluate(bound)) for bound in bounds]
                opened = self._thread.loop(*([0, *numbers] if len(numbers) == 1 else numbers))
            case other if isinstance(shared := self._evaluate(other), Share):
                opened = self._thread.share(shared.pieces)
            case _:
                raise refusal("a kernel's loops go over range() or share()")
        pushes, reads = self._thread.pushes, len(self._thread.reads)
        earlier = {name: self._names[name] for scope in self._scopes for name in scope if self._is_own_tile(name)}
        with opened as value:
            if counter != "_" and any(counter in scope for scope in self._scopes):
                raise refusal(f"'{counter}' is already in use", "Give this loop's counter another name.")
            self._scopes.append({counter})
            self._names[counter] = Integer(value)
            self._block(loop.body)
            self._locate(loop)
            for name in self._scopes.pop():
                self._names.pop(name, None)
            for name, tile in earlier.items() if pushes != self._thread.pushes else ():
                if any(tile is read for read in self._thread.reads[reads:]):
                    cause = f"this loop uses '{name}', which its first push loses by emptying DST"
                    raise refusal(cause, "Push the tile into a buffer of its own, and read it from there.")
