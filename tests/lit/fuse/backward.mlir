// RUN: ttc opt %s --ttir-fuse-layers | filecheck %s

!x = tensor<4x8xf32>
!column = tensor<4x1xf32>
!one = tensor<1x1xf32>

// CHECK-LABEL: @softmax_gradient
// CHECK-NEXT: %[[Y:.*]] = "ttir.softmax"
// CHECK-NEXT: "ttir.multiply"(%arg1, %[[Y]])
// CHECK-NEXT: "ttir.sum"
// CHECK-NEXT: "ttir.subtract"
// CHECK-NEXT: "ttir.multiply"
// CHECK-NEXT: return
func.func @softmax_gradient(%x: !x, %g: !x) -> (!x, !x) {
  %e = "ttir.exp"(%x) : (!x) -> !x
  %s = "ttir.sum"(%e) <{dim_arg = [1]}> : (!x) -> !column
  %y = "ttir.div"(%e, %s) : (!x, !column) -> !x
  %ss = "ttir.multiply"(%s, %s) : (!column, !column) -> !column
  %r = "ttir.reciprocal"(%ss) : (!column) -> !column
  %gr = "ttir.multiply"(%g, %r) : (!x, !column) -> !x
  %gre = "ttir.multiply"(%gr, %e) : (!x, !x) -> !x
  %t = "ttir.sum"(%gre) <{dim_arg = [1]}> : (!x) -> !column
  %n = "ttir.neg"(%t) : (!column) -> !column
  %q = "ttir.div"(%g, %s) : (!x, !column) -> !x
  %a = "ttir.add"(%q, %n) : (!x, !column) -> !x
  %dx = "ttir.multiply"(%a, %e) : (!x, !x) -> !x
  return %y, %dx : !x, !x
}

// CHECK-LABEL: @another_divisor
// CHECK: "ttir.exp"
// CHECK-NOT: "ttir.subtract"
func.func @another_divisor(%x: !x, %g: !x, %c: !column) -> (!x, !x) {
  %e = "ttir.exp"(%x) : (!x) -> !x
  %s = "ttir.sum"(%e) <{dim_arg = [1]}> : (!x) -> !column
  %y = "ttir.div"(%e, %s) : (!x, !column) -> !x
  %ss = "ttir.multiply"(%s, %c) : (!column, !column) -> !column
  %r = "ttir.reciprocal"(%ss) : (!column) -> !column
  %gr = "ttir.multiply"(%g, %r) : (!x, !column) -> !x
  %gre = "ttir.multiply"(%gr, %e) : (!x, !x) -> !x
  %t = "ttir.sum"(%gre) <{dim_arg = [1]}> : (!x) -> !column
  %n = "ttir.neg"(%t) : (!column) -> !column
  %q = "ttir.div"(%g, %s) : (!x, !column) -> !x
  %a = "ttir.add"(%q, %n) : (!x, !column) -> !x
  %dx = "ttir.multiply"(%a, %e) : (!x, !x) -> !x
  return %y, %dx : !x, !x
}

// CHECK-LABEL: @gelu_gradient
// CHECK: "ttir.gelu_tanh"
// CHECK: %[[DX:.*]] = "ttir.multiply"(%{{.*}}, %arg1)
// CHECK-NEXT: return %{{.*}}, %[[DX]]
func.func @gelu_gradient(%x: !x, %g: !x) -> (!x, !x) {
  %half = "ttir.full"() <{fill_value = 0.5}> : () -> !one
  %one = "ttir.full"() <{fill_value = 1.0}> : () -> !one
  %a = "ttir.full"() <{fill_value = 0.044715}> : () -> !one
  %s = "ttir.full"() <{fill_value = 0.7978846}> : () -> !one
  %three = "ttir.full"() <{fill_value = 3.0}> : () -> !one
  %xx = "ttir.multiply"(%x, %x) : (!x, !x) -> !x
  %xxx = "ttir.multiply"(%xx, %x) : (!x, !x) -> !x
  %ax = "ttir.multiply"(%xxx, %a) : (!x, !one) -> !x
  %u = "ttir.add"(%x, %ax) : (!x, !x) -> !x
  %su = "ttir.multiply"(%u, %s) : (!x, !one) -> !x
  %t = "ttir.tanh"(%su) : (!x) -> !x
  %p = "ttir.add"(%t, %one) : (!x, !one) -> !x
  %cdf = "ttir.multiply"(%p, %half) : (!x, !one) -> !x
  %y = "ttir.multiply"(%x, %cdf) : (!x, !x) -> !x
  %xg = "ttir.multiply"(%x, %g) : (!x, !x) -> !x
  %first = "ttir.multiply"(%g, %cdf) : (!x, !x) -> !x
  %h = "ttir.multiply"(%xg, %half) : (!x, !one) -> !x
  %m = "ttir.subtract"(%one, %t) : (!one, !x) -> !x
  %hm = "ttir.multiply"(%h, %m) : (!x, !x) -> !x
  %hmt = "ttir.multiply"(%hm, %t) : (!x, !x) -> !x
  %dt = "ttir.add"(%hm, %hmt) : (!x, !x) -> !x
  %du = "ttir.multiply"(%dt, %s) : (!x, !one) -> !x
  %second = "ttir.add"(%first, %du) : (!x, !x) -> !x
  %dxxx = "ttir.multiply"(%du, %a) : (!x, !one) -> !x
  %slope = "ttir.multiply"(%xx, %three) : (!x, !one) -> !x
  %third = "ttir.multiply"(%dxxx, %slope) : (!x, !x) -> !x
  %dx = "ttir.add"(%second, %third) : (!x, !x) -> !x
  return %y, %dx : !x, !x
}

// CHECK-LABEL: @wrong_slope_of_the_cube
// CHECK: "ttir.gelu_tanh"
// CHECK: "ttir.multiply"(%arg0, %arg1)
func.func @wrong_slope_of_the_cube(%x: !x, %g: !x) -> (!x, !x) {
  %half = "ttir.full"() <{fill_value = 0.5}> : () -> !one
  %one = "ttir.full"() <{fill_value = 1.0}> : () -> !one
  %a = "ttir.full"() <{fill_value = 0.044715}> : () -> !one
  %s = "ttir.full"() <{fill_value = 0.7978846}> : () -> !one
  %three = "ttir.full"() <{fill_value = 2.0}> : () -> !one
  %xx = "ttir.multiply"(%x, %x) : (!x, !x) -> !x
  %xxx = "ttir.multiply"(%xx, %x) : (!x, !x) -> !x
  %ax = "ttir.multiply"(%xxx, %a) : (!x, !one) -> !x
  %u = "ttir.add"(%x, %ax) : (!x, !x) -> !x
  %su = "ttir.multiply"(%u, %s) : (!x, !one) -> !x
  %t = "ttir.tanh"(%su) : (!x) -> !x
  %p = "ttir.add"(%t, %one) : (!x, !one) -> !x
  %cdf = "ttir.multiply"(%p, %half) : (!x, !one) -> !x
  %y = "ttir.multiply"(%x, %cdf) : (!x, !x) -> !x
  %xg = "ttir.multiply"(%x, %g) : (!x, !x) -> !x
  %first = "ttir.multiply"(%g, %cdf) : (!x, !x) -> !x
  %h = "ttir.multiply"(%xg, %half) : (!x, !one) -> !x
  %m = "ttir.subtract"(%one, %t) : (!one, !x) -> !x
  %hm = "ttir.multiply"(%h, %m) : (!x, !x) -> !x
  %hmt = "ttir.multiply"(%hm, %t) : (!x, !x) -> !x
  %dt = "ttir.add"(%hm, %hmt) : (!x, !x) -> !x
  %du = "ttir.multiply"(%dt, %s) : (!x, !one) -> !x
  %second = "ttir.add"(%first, %du) : (!x, !x) -> !x
  %dxxx = "ttir.multiply"(%du, %a) : (!x, !one) -> !x
  %slope = "ttir.multiply"(%xx, %three) : (!x, !one) -> !x
  %third = "ttir.multiply"(%dxxx, %slope) : (!x, !x) -> !x
  %dx = "ttir.add"(%second, %third) : (!x, !x) -> !x
  return %y, %dx : !x, !x
}

// CHECK-LABEL: @relu_gradient
// CHECK: %[[Y:.*]] = "ttir.linear"{{.*}}activation = "relu"
// CHECK: "ttir.gt"(%[[Y]],
func.func @relu_gradient(%x: !x, %w: tensor<8x8xf32>) -> (!x, tensor<4x8xi1>) {
  %p = "ttir.matmul"(%x, %w) : (!x, tensor<8x8xf32>) -> !x
  %y = "ttir.relu"(%p) : (!x) -> !x
  %limit = "ttir.full"() <{fill_value = 0.0}> : () -> !one
  %on = "ttir.gt"(%p, %limit) : (!x, !one) -> tensor<4x8xi1>
  return %y, %on : !x, tensor<4x8xi1>
}

// CHECK-LABEL: @another_threshold
// CHECK-NOT: "ttir.linear"
func.func @another_threshold(%x: !x, %w: tensor<8x8xf32>) -> (!x, tensor<4x8xi1>) {
  %p = "ttir.matmul"(%x, %w) : (!x, tensor<8x8xf32>) -> !x
  %y = "ttir.relu"(%p) : (!x) -> !x
  %limit = "ttir.full"() <{fill_value = -1.0}> : () -> !one
  %on = "ttir.gt"(%p, %limit) : (!x, !one) -> tensor<4x8xi1>
  return %y, %on : !x, tensor<4x8xi1>
}

// CHECK-LABEL: @norm_with_a_gradient_for_its_gain
// CHECK: "ttir.rms_norm"(%arg0, %
// CHECK-NOT: "ttir.rms_norm"
func.func @norm_with_a_gradient_for_its_gain(%x: !x, %gain: tensor<1x8xf32>, %g: !x) -> (!x, !x, !x) {
  %xx = "ttir.multiply"(%x, %x) : (!x, !x) -> !x
  %s = "ttir.sum"(%xx) <{dim_arg = [1]}> : (!x) -> !column
  %width = "ttir.full"() <{fill_value = 8.0}> : () -> !one
  %m = "ttir.div"(%s, %width) : (!column, !one) -> !column
  %r = "ttir.rsqrt"(%m) : (!column) -> !column
  %n = "ttir.multiply"(%x, %r) : (!x, !column) -> !x
  %y = "ttir.multiply"(%n, %gain) : (!x, tensor<1x8xf32>) -> !x
  %dgain = "ttir.multiply"(%n, %g) : (!x, !x) -> !x
  %part = "ttir.multiply"(%g, %r) : (!x, !column) -> !x
  return %y, %dgain, %part : !x, !x, !x
}

// CHECK-LABEL: @weight_gradient
// CHECK-NOT: "ttir.permute"
// CHECK: "ttir.matmul"{{.*}}transpose_a = true, transpose_b = false
// CHECK-NEXT: return
func.func @weight_gradient(%dy: tensor<2x4x8xf32>, %x: tensor<8x6xf32>) -> tensor<6x8xf32> {
  %y = "ttir.exp"(%x) : (tensor<8x6xf32>) -> tensor<8x6xf32>
  %p = "ttir.permute"(%dy) <{permutation = array<i64: 2, 0, 1>}> : (tensor<2x4x8xf32>) -> tensor<8x2x4xf32>
  %a = "ttir.reshape"(%p) <{shape = [8, 8]}> : (tensor<8x2x4xf32>) -> tensor<8x8xf32>
  %m = "ttir.matmul"(%a, %y) : (tensor<8x8xf32>, tensor<8x6xf32>) -> tensor<8x6xf32>
  %dw = "ttir.permute"(%m) <{permutation = array<i64: 1, 0>}> : (tensor<8x6xf32>) -> tensor<6x8xf32>
  return %dw : tensor<6x8xf32>
}

// CHECK-LABEL: @product_needed_both_ways
// CHECK: "ttir.matmul"(%arg0,
// CHECK-NEXT: "ttir.permute"
func.func @product_needed_both_ways(%x: !x, %w: tensor<8x8xf32>) -> (!x, tensor<8x4xf32>) {
  %e = "ttir.exp"(%w) : (tensor<8x8xf32>) -> tensor<8x8xf32>
  %m = "ttir.matmul"(%x, %e) : (!x, tensor<8x8xf32>) -> !x
  %t = "ttir.permute"(%m) <{permutation = array<i64: 1, 0>}> : (!x) -> tensor<8x4xf32>
  return %m, %t : !x, tensor<8x4xf32>
}

// CHECK-LABEL: @label
// CHECK-NOT: "ttir.gather"
// CHECK: "ttir.where"
// CHECK-NEXT: "ttir.sum"
func.func @label(%x: !x, %labels: tensor<4x1xi32>) -> (!column, !column) {
  %top = "ttir.max"(%x) <{dim_arg = [1]}> : (!x) -> !column
  %picked = "ttir.gather"(%x, %labels) <{dim = 1}> : (!x, tensor<4x1xi32>) -> !column
  return %top, %picked : !column, !column
}

// CHECK-LABEL: @lookup_in_rows_that_nothing_else_reads
// CHECK-NEXT: "ttir.gather"
func.func @lookup_in_rows_that_nothing_else_reads(%x: !x, %labels: tensor<4x1xi32>) -> !column {
  %picked = "ttir.gather"(%x, %labels) <{dim = 1}> : (!x, tensor<4x1xi32>) -> !column
  return %picked : !column
}

// CHECK-LABEL: @gradient_of_a_label
// CHECK-NOT: "ttir.scatter"
// CHECK: "ttir.where"
func.func @gradient_of_a_label(%labels: tensor<4x1xi32>, %g: !column) -> tensor<4x8x1xf32> {
  %start = "ttir.full"() <{fill_value = 0.0}> : () -> tensor<4x9xf32>
  %s = "ttir.scatter"(%start, %labels, %g) <{dim = 1, accumulate = true}> : (tensor<4x9xf32>, tensor<4x1xi32>, !column) -> tensor<4x9xf32>
  %r = "ttir.reshape"(%s) <{shape = [4, 9, 1]}> : (tensor<4x9xf32>) -> tensor<4x9x1xf32>
  %dx = "ttir.slice_static"(%r) <{begins = [0, 0, 0], ends = [4, 8, 1], step = [1, 1, 1]}> : (tensor<4x9x1xf32>) -> tensor<4x8x1xf32>
  return %dx : tensor<4x8x1xf32>
}

// CHECK-LABEL: @scatter_onto_ones
// CHECK: "ttir.scatter"
func.func @scatter_onto_ones(%labels: tensor<4x1xi32>, %g: !column) -> tensor<4x8x1xf32> {
  %start = "ttir.full"() <{fill_value = 1.0}> : () -> tensor<4x9xf32>
  %s = "ttir.scatter"(%start, %labels, %g) <{dim = 1, accumulate = true}> : (tensor<4x9xf32>, tensor<4x1xi32>, !column) -> tensor<4x9xf32>
  %r = "ttir.reshape"(%s) <{shape = [4, 9, 1]}> : (tensor<4x9xf32>) -> tensor<4x9x1xf32>
  %dx = "ttir.slice_static"(%r) <{begins = [0, 0, 0], ends = [4, 8, 1], step = [1, 1, 1]}> : (tensor<4x9x1xf32>) -> tensor<4x8x1xf32>
  return %dx : tensor<4x8x1xf32>
}

// CHECK-LABEL: @embedding_gradient
// CHECK: "ttir.matmul"{{.*}}transpose_a = true
func.func @embedding_gradient(%table: tensor<6x8xbf16>, %tokens: tensor<1x4x1xi32>, %g: tensor<1x4x8xbf16>) -> (tensor<1x4x1x8xbf16>, tensor<1x6x8xbf16>) {
  %e = "ttir.embedding"(%tokens, %table) : (tensor<1x4x1xi32>, tensor<6x8xbf16>) -> tensor<1x4x1x8xbf16>
  %zeros = "ttir.full"() <{fill_value = 0.0}> : () -> tensor<1x7x8xbf16>
  %s = "ttir.scatter"(%zeros, %tokens, %g) <{dim = 1, accumulate = true}> : (tensor<1x7x8xbf16>, tensor<1x4x1xi32>, tensor<1x4x8xbf16>) -> tensor<1x7x8xbf16>
  %d = "ttir.slice_static"(%s) <{begins = [0, 0, 0], ends = [1, 6, 8], step = [1, 1, 1]}> : (tensor<1x7x8xbf16>) -> tensor<1x6x8xbf16>
  return %e, %d : tensor<1x4x1x8xbf16>, tensor<1x6x8xbf16>
}

// CHECK-LABEL: @float32_embedding
// CHECK: "ttir.scatter"
func.func @float32_embedding(%table: tensor<6x8xf32>, %tokens: tensor<1x4x1xi32>, %g: tensor<1x4x8xf32>) -> (tensor<1x4x1x8xf32>, tensor<1x6x8xf32>) {
  %e = "ttir.embedding"(%tokens, %table) : (tensor<1x4x1xi32>, tensor<6x8xf32>) -> tensor<1x4x1x8xf32>
  %zeros = "ttir.full"() <{fill_value = 0.0}> : () -> tensor<1x7x8xf32>
  %s = "ttir.scatter"(%zeros, %tokens, %g) <{dim = 1, accumulate = true}> : (tensor<1x7x8xf32>, tensor<1x4x1xi32>, tensor<1x4x8xf32>) -> tensor<1x7x8xf32>
  %d = "ttir.slice_static"(%s) <{begins = [0, 0, 0], ends = [1, 6, 8], step = [1, 1, 1]}> : (tensor<1x7x8xf32>) -> tensor<1x6x8xf32>
  return %e, %d : tensor<1x4x1x8xf32>, tensor<1x6x8xf32>
}

// CHECK-LABEL: @scatter_into_another_table
// CHECK: "ttir.scatter"
func.func @scatter_into_another_table(%table: tensor<6x8xbf16>, %tokens: tensor<1x4x1xi32>, %g: tensor<1x4x8xbf16>) -> (tensor<1x4x1x8xbf16>, tensor<1x7x8xbf16>) {
  %e = "ttir.embedding"(%tokens, %table) : (tensor<1x4x1xi32>, tensor<6x8xbf16>) -> tensor<1x4x1x8xbf16>
  %zeros = "ttir.full"() <{fill_value = 0.0}> : () -> tensor<1x8x8xbf16>
  %s = "ttir.scatter"(%zeros, %tokens, %g) <{dim = 1, accumulate = true}> : (tensor<1x8x8xbf16>, tensor<1x4x1xi32>, tensor<1x4x8xbf16>) -> tensor<1x8x8xbf16>
  %d = "ttir.slice_static"(%s) <{begins = [0, 0, 0], ends = [1, 7, 8], step = [1, 1, 1]}> : (tensor<1x8x8xbf16>) -> tensor<1x7x8xbf16>
  return %e, %d : tensor<1x4x1x8xbf16>, tensor<1x7x8xbf16>
}

// CHECK-LABEL: @attention_whose_weights_are_needed_later
// CHECK: "ttir.scaled_dot_product_attention"
// CHECK-NEXT: "ttir.exp"
// CHECK-NEXT: "ttir.matmul"
// CHECK-NEXT: "ttir.softmax"
func.func @attention_whose_weights_are_needed_later(%q: tensor<1x1x32x32xbf16>, %k: tensor<1x1x32x32xbf16>, %v: tensor<1x1x32x32xbf16>) -> tensor<1x1x32x32xbf16> {
  %s = "ttir.matmul"(%q, %k) : (tensor<1x1x32x32xbf16>, tensor<1x1x32x32xbf16>) -> tensor<1x1x32x32xbf16>
  %p = "ttir.softmax"(%s) <{dimension = 3, numericStable = true}> : (tensor<1x1x32x32xbf16>) -> tensor<1x1x32x32xbf16>
  %o = "ttir.matmul"(%p, %v) : (tensor<1x1x32x32xbf16>, tensor<1x1x32x32xbf16>) -> tensor<1x1x32x32xbf16>
  %later = "ttir.exp"(%o) : (tensor<1x1x32x32xbf16>) -> tensor<1x1x32x32xbf16>
  %kept = "ttir.multiply"(%p, %later) : (tensor<1x1x32x32xbf16>, tensor<1x1x32x32xbf16>) -> tensor<1x1x32x32xbf16>
  return %kept : tensor<1x1x32x32xbf16>
}

// CHECK-LABEL: @weights_summed_over_queries
// CHECK-NOT: "ttir.scaled_dot_product_attention"
func.func @weights_summed_over_queries(%q: tensor<1x1x32x32xbf16>, %k: tensor<1x1x32x32xbf16>, %v: tensor<1x1x32x32xbf16>) -> tensor<1x1x32x32xbf16> {
  %s = "ttir.matmul"(%q, %k) : (tensor<1x1x32x32xbf16>, tensor<1x1x32x32xbf16>) -> tensor<1x1x32x32xbf16>
  %p = "ttir.softmax"(%s) <{dimension = 3, numericStable = true}> : (tensor<1x1x32x32xbf16>) -> tensor<1x1x32x32xbf16>
  %o = "ttir.matmul"(%v, %p) : (tensor<1x1x32x32xbf16>, tensor<1x1x32x32xbf16>) -> tensor<1x1x32x32xbf16>
  %later = "ttir.exp"(%o) : (tensor<1x1x32x32xbf16>) -> tensor<1x1x32x32xbf16>
  %kept = "ttir.multiply"(%p, %later) : (tensor<1x1x32x32xbf16>, tensor<1x1x32x32xbf16>) -> tensor<1x1x32x32xbf16>
  return %kept : tensor<1x1x32x32xbf16>
}

// CHECK-LABEL: @layer_of_a_stack
// CHECK-NOT: "ttir.gather"
// CHECK: "ttir.where"
func.func @layer_of_a_stack(%stack: tensor<2x128x128xf32>, %i: tensor<1x1x1xi32>) -> tensor<1x128x128xf32> {
  %l = "ttir.gather"(%stack, %i) <{dim = 0}> : (tensor<2x128x128xf32>, tensor<1x1x1xi32>) -> tensor<1x128x128xf32>
  return %l : tensor<1x128x128xf32>
}

// CHECK-LABEL: @small_layer
// CHECK: "ttir.gather"
func.func @small_layer(%stack: tensor<2x8x8xf32>, %i: tensor<1x1x1xi32>) -> tensor<1x8x8xf32> {
  %l = "ttir.gather"(%stack, %i) <{dim = 0}> : (tensor<2x8x8xf32>, tensor<1x1x1xi32>) -> tensor<1x8x8xf32>
  return %l : tensor<1x8x8xf32>
}

// What is recomputed stays apart from its twin, and a constant passes around the barrier.
// CHECK-LABEL: @barrier
// CHECK: "ttir.exp"(%arg0)
// CHECK: %[[X:.*]] = "ttcore.optimization_barrier"(%arg0)
// CHECK-NEXT: "ttir.exp"(%[[X]])
// CHECK-NEXT: return
func.func @barrier(%x: !x) -> (!x, !x) {
  %first = "ttir.exp"(%x) : (!x) -> !x
  %one = "ttir.full"() <{fill_value = 1.0}> : () -> !one
  %held:2 = "ttcore.optimization_barrier"(%x, %one) : (!x, !one) -> (!x, !one)
  %again = "ttir.exp"(%held#0) : (!x) -> !x
  %scaled = "ttir.multiply"(%again, %held#1) : (!x, !one) -> !x
  return %first, %scaled : !x, !x
}

// The normal form keeps a factor after a reshape and its permute, and nothing may move it back.
// CHECK-LABEL: @factor_after_reshaped_heads
// CHECK: "ttir.matmul"{{.*}}transpose_a = true
// CHECK: "ttir.permute"
// CHECK: "ttir.multiply"
func.func @factor_after_reshaped_heads(%x: tensor<6x8x32xf32>) -> tensor<2x32x3x32xf32> {
  %turned = "ttir.permute"(%x) <{permutation = array<i64: 0, 2, 1>}> : (tensor<6x8x32xf32>) -> tensor<6x32x8xf32>
  %m = "ttir.matmul"(%turned, %x) : (tensor<6x32x8xf32>, tensor<6x8x32xf32>) -> tensor<6x32x32xf32>
  %heads = "ttir.reshape"(%m) <{shape = [2, 3, 32, 32]}> : (tensor<6x32x32xf32>) -> tensor<2x3x32x32xf32>
  %p = "ttir.permute"(%heads) <{permutation = array<i64: 0, 2, 1, 3>}> : (tensor<2x3x32x32xf32>) -> tensor<2x32x3x32xf32>
  %half = "ttir.full"() <{fill_value = 0.5}> : () -> tensor<1x1x1x1xf32>
  %y = "ttir.multiply"(%p, %half) : (tensor<2x32x3x32xf32>, tensor<1x1x1x1xf32>) -> tensor<2x32x3x32xf32>
  return %y : tensor<2x32x3x32xf32>
}
