"""Makes `tt` a platform of JAX. Every private JAX name that the plugin needs is used here and nowhere else."""

import functools
import os
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax._src import cache_key, callback, compilation_cache, debugging, dtypes, xla_bridge
from jax._src.interpreters import mlir
from jax._src.lax import linalg, special
from jax._src.lib import xla_client
from jax.interpreters import mlir as public_mlir
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import chlo, func

from ttc.compiler.options import VARIABLES
from ttc.frontends.pjrt import PLATFORM, library_path
from ttc.runtime.devices import find_card

# The CPU's priority is 0, and the highest becomes the default backend.
_PRIORITY_WITH_CARD, _PRIORITY_WITHOUT_CARD = 400, -100

# Cholesky and the triangular solve have StableHLO ops of their own.
_LAPACK_PRIMITIVES = (
    *(linalg.eig_p, linalg.eigh_p, linalg.svd_p, linalg.schur_p, linalg.hessenberg_p, linalg.lu_p),
    *(linalg.geqrf_p, linalg.geqp3_p, linalg.householder_product_p, linalg.ormqr_p),
    *(linalg.tridiagonal_p, linalg.tridiagonal_solve_p),
)
_DEBUG_PRIMITIVES = (debugging.debug_callback_p, debugging.debug_print_p)


def register() -> None:
    priority = _PRIORITY_WITH_CARD if find_card() else _PRIORITY_WITHOUT_CARD
    xla_bridge.register_backend_factory(PLATFORM, _create_client, priority=priority, fail_quietly=True)
    mlir._platforms_with_donation.append(PLATFORM)
    mlir.register_lowering(special.erfc_p, _lower_erfc, platform=PLATFORM)
    _borrow_cpu_lowerings()
    _enable_callbacks()
    _enable_persistent_cache()


def _create_client() -> Any:
    if not xla_client.pjrt_plugin_loaded(PLATFORM):
        xla_client.load_pjrt_plugin_dynamically(PLATFORM, library_path())
    return xla_bridge.make_pjrt_c_api_client(PLATFORM)


def _borrow_cpu_lowerings() -> None:
    rules = mlir._platform_specific_lowerings
    rules[PLATFORM].update({primitive: rules["cpu"][primitive] for primitive in _LAPACK_PRIMITIVES + _DEBUG_PRIMITIVES})


def _lower_erfc(ctx: Any, x: ir.Value, **accuracy: Any) -> Sequence[ir.Value]:
    """A composite, since erfc (and so the exact gelu) would otherwise arrive as a hundred ops."""
    with ir.InsertionPoint.at_block_begin(ctx.module_context.module.body):
        decomposition: Any = func.FuncOp("erfc", ([x.type], [x.type]), visibility="private")  # type: ignore[call-arg]
    ctx.module_context.symbol_table.insert(decomposition)  # which makes its name unique
    with ir.InsertionPoint(decomposition.add_entry_block()):
        func.return_([chlo.erfc(decomposition.arguments[0])])
    attributes: dict[str, Any] = {
        "name": ir.StringAttr.get("chlo.erfc"),
        "decomposition": ir.FlatSymbolRefAttr.get(decomposition.sym_name.value),
        "version": mlir.i32_attr(1),
    }
    return list(ir.Operation.create("stablehlo.composite", [x.type], [x], attributes).results)


def _enable_callbacks() -> None:
    """Every kind of callback goes through one function of JAX, which knows only JAX's own platforms."""
    emit_elsewhere = callback.emit_python_callback

    @functools.wraps(emit_elsewhere)
    def emit(ctx: Any, *arguments: Any, **options: Any) -> Any:
        is_ours = tuple(ctx.module_context.platforms) == (PLATFORM,)
        return (_emit_callback if is_ours else emit_elsewhere)(ctx, *arguments, **options)

    callback.emit_python_callback = public_mlir.emit_python_callback = emit


def _emit_callback(
    ctx: Any,
    callback: Callable[..., Sequence[Any]],
    token: ir.Value | None,
    operands: Sequence[ir.Value],
    operand_avals: Sequence[Any],
    result_avals: Sequence[Any],
    *,
    has_side_effect: bool,
    **placement: Any,
) -> tuple[Sequence[ir.Value], ir.Value | None, Any]:
    """Takes and gives what JAX's `emit_python_callback` does. An ordered callback passes a token through."""
    from ttc.runtime.host import callbacks

    tokens = [] if token is None else [token]
    token_count = len(tokens)

    def function(*arrays: np.ndarray) -> list[np.ndarray]:
        returned = callback(*arrays[token_count:])
        return [*arrays[:token_count], *(dtypes.canonicalize_value(np.asarray(value)) for value in returned)]

    slot = callbacks.Slot(function)
    ctx.module_context.add_keepalive(slot)
    result_types = [ir.RankedTensorType.get(aval.shape, mlir.dtype_to_ir_type(aval.dtype)) for aval in result_avals]
    call = mlir.custom_call(
        callbacks.TARGET,
        result_types=[value.type for value in tokens] + result_types,
        operands=[*tokens, *operands],
        backend_config={"slot": mlir.i64_attr(slot.number)},
        has_side_effect=has_side_effect,
    )
    results = list(call.results)
    return results[token_count:], results[0] if tokens else None, slot


def _enable_persistent_cache() -> None:
    """JAX lists the platforms that may use its cache inside a function, and its key knows nothing of TTC_*."""
    is_cache_used, hash_platform = compilation_cache.is_cache_used, cache_key._hash_platform

    def is_cache_used_here(backend: Any) -> bool:
        return is_cache_used(types.SimpleNamespace(platform="cpu") if backend.platform == PLATFORM else backend)  # type: ignore[arg-type]

    def hash_platform_and_options(digest: Any, backend: Any) -> None:
        hash_platform(digest, backend)  # its version names ttc's, and the target
        if backend.platform == PLATFORM:
            digest.update(ascii([os.environ.get(name, "") for name in VARIABLES.values()]).encode())

    compilation_cache.is_cache_used, cache_key._hash_platform = is_cache_used_here, hash_platform_and_options
