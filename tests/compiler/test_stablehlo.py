"""StableHLO that JAX does not write, against XLA's CPU back end on the same text."""

import gc

import jax
import numpy as np
import pytest
from jax.extend import backend
from jaxlib import xla_client
from jaxlib.mlir.dialects import stablehlo

import ttc
from support.compare import assert_same, draw, f32

X, V = "tensor<3x4xf32>", "tensor<4xf32>"
CASES = {
    "a comparator that is no key": (
        """func.func @main(%x: tensor<2x13xi32>, %y: tensor<2x13xf32>) -> (tensor<2x13xi32>, tensor<2x13xf32>) {
          %0:2 = "stablehlo.sort"(%x, %y) ({ ^bb(%a: tensor<i32>, %b: tensor<i32>, %c: tensor<f32>, %d: tensor<f32>):
            %zero = stablehlo.constant dense<0> : tensor<i32>
            %difference = stablehlo.subtract %a, %b : tensor<i32>
            %less = stablehlo.compare GT, %difference, %zero : (tensor<i32>, tensor<i32>) -> tensor<i1>
            stablehlo.return %less : tensor<i1>
          }) {dimension = 1, is_stable = true} : (tensor<2x13xi32>, tensor<2x13xf32>) -> (tensor<2x13xi32>, tensor<2x13xf32>)
          return %0#0, %0#1 : tensor<2x13xi32>, tensor<2x13xf32> }""",
        draw("int32", 2, 13, low=-3, high=3),
        f32(2, 13),
    ),
    "if, map and tuples": (
        f"""func.func @main(%p: tensor<i1>, %x: {X}) -> {X} {{
          %t = stablehlo.tuple %p, %x : tuple<tensor<i1>, {X}>
          %y = stablehlo.get_tuple_element %t[1] : (tuple<tensor<i1>, {X}>) -> {X}
          %0 = "stablehlo.if"(%p) ({{ stablehlo.return %y : {X} }}, {{
            %1 = "stablehlo.map"(%x, %y) ({{ ^bb(%a: tensor<f32>, %b: tensor<f32>):
              %2 = stablehlo.multiply %a, %b : tensor<f32>
              stablehlo.return %2 : tensor<f32> }}) {{dimensions = array<i64: 0, 1>}} : ({X}, {X}) -> {X}
            stablehlo.return %1 : {X} }}) : (tensor<i1>) -> {X}
          return %0 : {X} }}""",
        np.bool_(False),
        f32(3, 4),
    ),
    "batch norm": (
        f"""func.func @main(%x: {X}, %g: {V}, %dy: {X}) -> ({X}, {X}, {X}, {V}, {V}) {{
          %0:3 = "stablehlo.batch_norm_training"(%x, %g, %g) {{epsilon = 0.1 : f32, feature_index = 1}} : ({X}, {V}, {V}) -> ({X}, {V}, {V})
          %1 = "stablehlo.batch_norm_inference"(%dy, %g, %g, %0#1, %0#2) {{epsilon = 0.1 : f32, feature_index = 1}} : ({X}, {V}, {V}, {V}, {V}) -> {X}
          %2:3 = "stablehlo.batch_norm_grad"(%x, %g, %0#1, %0#2, %dy) {{epsilon = 0.1 : f32, feature_index = 1}} : ({X}, {V}, {V}, {V}, {X}) -> ({X}, {V}, {V})
          return %0#0, %1, %2#0, %2#1, %2#2 : {X}, {X}, {X}, {V}, {V} }}""",
        f32(3, 4),
        f32(4),
        f32(3, 4, seed=1),
    ),
    "dynamic ops with known shapes": (
        f"""func.func @main(%x: {V}) -> tensor<2x6xf32> {{
          %shape = stablehlo.constant dense<[3, 4]> : tensor<2xi64>
          %other = stablehlo.constant dense<[2, 6]> : tensor<2xi64>
          %0 = stablehlo.dynamic_broadcast_in_dim %x, %shape, dims = [1] : ({V}, tensor<2xi64>) -> {X}
          %1 = stablehlo.dynamic_iota %shape, dim = 0 : (tensor<2xi64>) -> {X}
          %2 = stablehlo.add %0, %1 : {X}
          %3 = stablehlo.dynamic_reshape %2, %other : ({X}, tensor<2xi64>) -> tensor<2x6xf32>
          return %3 : tensor<2x6xf32> }}""",
        f32(4),
    ),
    "a scatter of two tensors, with its index in the middle": (
        f"""func.func @main(%x: {X}, %n: tensor<3x4xi32>, %i: tensor<2x2x2xi32>, %u: tensor<2x2x2xf32>, %w: tensor<2x2x2xi32>) -> ({X}, tensor<3x4xi32>) {{
          %0:2 = "stablehlo.scatter"(%x, %n, %i, %u, %w) ({{ ^bb(%a: tensor<f32>, %b: tensor<i32>, %c: tensor<f32>, %d: tensor<i32>):
            %1 = stablehlo.maximum %a, %c : tensor<f32>
            %2 = stablehlo.xor %b, %d : tensor<i32>
            stablehlo.return %1, %2 : tensor<f32>, tensor<i32>
          }}) {{scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1], inserted_window_dims = [0], scatter_dims_to_operand_dims = [1, 0], index_vector_dim = 1>}}
            : ({X}, tensor<3x4xi32>, tensor<2x2x2xi32>, tensor<2x2x2xf32>, tensor<2x2x2xi32>) -> ({X}, tensor<3x4xi32>)
          return %0#0, %0#1 : {X}, tensor<3x4xi32> }}""",
        f32(3, 4),
        draw("int32", 3, 4),
        np.int32([[[0, 1], [2, 2]], [[3, 1], [0, 2]]]),
        f32(2, 2, 2),
        draw("int32", 2, 2, 2),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_the_cpu(name):
    text, *arguments = CASES[name]
    cpu = jax.devices("cpu")[0]
    executable = cpu.client.compile_and_load(text, xla_client.DeviceList((cpu,)), backend.get_compile_options(1, 1))
    want = executable.execute([jax.device_put(argument, cpu) for argument in arguments])
    assert_same(ttc.compile(text, host_fallback=False)(*arguments), want, 1e-5)


def test_quantised_types():
    a, b, c = (f"tensor<2x2x!quant.uniform<i8:f32, {scale}>>" for scale in ("0.5:3", "0.25", "1.0:-2"))
    text = f"""func.func @main(%x: tensor<2x2xf32>) -> (tensor<2x2xf32>, {a}) {{
      %0 = stablehlo.uniform_quantize %x : (tensor<2x2xf32>) -> {a}
      %1 = stablehlo.uniform_quantize %x : (tensor<2x2xf32>) -> {b}
      %2 = stablehlo.dot_general %0, %1, contracting_dims = [1] x [0] : ({a}, {b}) -> {c}
      %3 = stablehlo.abs %2 : {c}
      %4 = stablehlo.uniform_dequantize %3 : ({c}) -> tensor<2x2xf32>
      return %4, %0 : tensor<2x2xf32>, {a} }}"""
    x = np.float32([[1.1, -2], [3, 100]])
    left, right = np.clip(np.rint(x * 2) + 3, -128, 127), np.clip(np.rint(x * 4), -128, 127)
    product = np.clip(np.rint((left - 3) / 2 @ (right / 4)) - 2, -128, 127) + 2
    assert_same(ttc.compile(text, host_fallback=False)(x), (np.minimum(np.abs(product), 129), left.astype("int8")), 0)


def test_rng_stays_in_its_range_and_changes():
    program = ttc.compile("""func.func @main(%a: tensor<f32>, %b: tensor<f32>) -> tensor<99xf32> {
      %shape = stablehlo.constant dense<99> : tensor<1xi64>
      %0 = stablehlo.rng %a, %b, %shape, distribution = UNIFORM : (tensor<f32>, tensor<f32>, tensor<1xi64>) -> tensor<99xf32>
      return %0 : tensor<99xf32> }""")
    first, second = program(2, 3), program(2, 3)
    assert first.min() >= 2 and first.max() <= 3 and not np.array_equal(first, second)


def test_lapack_calls_lowered_for_the_cpu_are_host_ops():
    function, a = jax.jit(lambda a: jax.numpy.linalg.solve(a, a[0])), f32(4, 4)
    program = ttc.compile(function.lower(a))
    assert any("getrf" in name for name in program.report()["host_ops"])
    assert_same(program(a), function(a), 1e-3)


def test_a_refusal_inside_a_loop_leaves_the_process_sound():
    """The unfinished block uses the function's values, so the two must be freed together."""
    text = f"""func.func @main(%p: tensor<i1>, %x: {X}) -> {X} {{
      %0 = stablehlo.while(%y = %x) : {X} cond {{ stablehlo.return %p : tensor<i1> }} do {{
        %1 = stablehlo.add %x, %y : {X}
        %2 = stablehlo.custom_call @unknown(%1) : ({X}) -> {X}
        stablehlo.return %2 : {X} }}
      return %0 : {X} }}"""
    for _ in range(20):
        with pytest.raises(ttc.TtcError, match="<text>:4:.*unknown"):
            ttc.compile(text)
        gc.collect(1)


@pytest.mark.skipif(not hasattr(stablehlo, "FmaOp"), reason="this StableHLO has no fma")
def test_fma_rounds_once():
    program = ttc.compile(f"""func.func @main(%a: {V}, %b: {V}, %c: {V}) -> {V} {{
      %0 = "stablehlo.fma"(%a, %b, %c) : ({V}, {V}, {V}) -> {V}
      return %0 : {V} }}""")
    a, b = f32(4), f32(4, seed=1)
    c = -(a * b)
    a[3] = np.inf
    np.testing.assert_array_equal(program(a, b, c), (a.astype(float) * b + c).astype(np.float32))


@pytest.mark.skipif(not hasattr(stablehlo, "FmaOp"), reason="this StableHLO has no fma")
def test_the_residual_of_a_reciprocal_is_not_taken_for_a_polynomial():
    program = ttc.compile(f"""func.func @main(%a: {V}, %b: {V}) -> {V} {{
      %c = stablehlo.constant dense<-1.0> : {V}
      %0 = "stablehlo.fma"(%a, %b, %c) : ({V}, {V}, {V}) -> {V}
      return %0 : {V} }}""")
    a = f32(4)
    np.testing.assert_array_equal(program(a, 1 / a), (a.astype(float) * (1 / a) - 1).astype(np.float32))
