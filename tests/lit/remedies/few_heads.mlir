// RUN: ttc opt %s --ttir-repeat-few-heads | filecheck %s

// CHECK-LABEL: @few_heads
// CHECK: "ttir.matmul"
// CHECK: "ttir.scaled_dot_product_attention"{{.*}} -> tensor<2x20x1x32xbf16>
// CHECK: "ttir.matmul"
func.func @few_heads(%query: tensor<2x4x1x32xbf16>, %cache: tensor<2x2x64x32xbf16>, %at: tensor<2x1x1x1xi32>) -> tensor<2x4x1x32xbf16> {
  %0 = "ttir.scaled_dot_product_attention"(%query, %cache, %cache, %at) <{scale = 0.25 : f64, operandSegmentSizes = array<i32: 1, 1, 1, 0, 1, 0>}> : (tensor<2x4x1x32xbf16>, tensor<2x2x64x32xbf16>, tensor<2x2x64x32xbf16>, tensor<2x1x1x1xi32>) -> tensor<2x4x1x32xbf16>
  return %0 : tensor<2x4x1x32xbf16>
}

// CHECK-LABEL: @enough_heads
// CHECK-NOT: ttir.matmul
func.func @enough_heads(%query: tensor<2x18x1x32xbf16>, %cache: tensor<2x2x64x32xbf16>, %at: tensor<2x1x1x1xi32>) -> tensor<2x18x1x32xbf16> {
  %0 = "ttir.scaled_dot_product_attention"(%query, %cache, %cache, %at) <{scale = 0.25 : f64, operandSegmentSizes = array<i32: 1, 1, 1, 0, 1, 0>}> : (tensor<2x18x1x32xbf16>, tensor<2x2x64x32xbf16>, tensor<2x2x64x32xbf16>, tensor<2x1x1x1xi32>) -> tensor<2x18x1x32xbf16>
  return %0 : tensor<2x18x1x32xbf16>
}

// CHECK-LABEL: @with_a_mask
// CHECK-NOT: ttir.matmul
func.func @with_a_mask(%query: tensor<2x4x1x32xbf16>, %cache: tensor<2x2x64x32xbf16>, %mask: tensor<2x1x1x64xbf16>) -> tensor<2x4x1x32xbf16> {
  %0 = "ttir.scaled_dot_product_attention"(%query, %cache, %cache, %mask) <{scale = 0.25 : f64, operandSegmentSizes = array<i32: 1, 1, 1, 1, 0, 0>}> : (tensor<2x4x1x32xbf16>, tensor<2x2x64x32xbf16>, tensor<2x2x64x32xbf16>, tensor<2x1x1x64xbf16>) -> tensor<2x4x1x32xbf16>
  return %0 : tensor<2x4x1x32xbf16>
}
