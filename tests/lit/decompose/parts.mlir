// RUN: ttc opt %s --ttir-decompose | filecheck %s

// CHECK-LABEL: @highest
// CHECK: "ttir.matmul"{{.*}}precision = "exact"{{.*}}(tensor<4x448xbf16>, tensor<448x2xbf16>) -> tensor<4x2xf32>
// CHECK: "ttir.add"
// CHECK-NEXT: "ttir.relu"
func.func @highest(%x: tensor<4x8xf32>, %w: tensor<8x2xf32>, %b: tensor<2xf32>) -> tensor<4x2xf32> {
  %0 = "ttir.linear"(%x, %w, %b) <{precision = "highest", activation = "relu"}> : (tensor<4x8xf32>, tensor<8x2xf32>, tensor<2xf32>) -> tensor<4x2xf32>
  return %0 : tensor<4x2xf32>
}

// CHECK-LABEL: @high_and_transposed
// CHECK-NOT: "ttir.max"
// CHECK: "ttir.matmul"{{.*}}(tensor<96x4xbf16>, tensor<2x96xbf16>) -> tensor<4x2xf32>
func.func @high_and_transposed(%x: tensor<32x4xf32>, %w: tensor<2x32xf32>) -> tensor<4x2xf32> {
  %0 = "ttir.matmul"(%x, %w) <{precision = "high", transpose_a = true, transpose_b = true}> : (tensor<32x4xf32>, tensor<2x32xf32>) -> tensor<4x2xf32>
  return %0 : tensor<4x2xf32>
}

// CHECK-LABEL: @default_precision
// CHECK-NEXT: "ttir.matmul"
// CHECK-NEXT: return
func.func @default_precision(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %0 = "ttir.matmul"(%x, %x) : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  return %0 : tensor<4x4xf32>
}

// CHECK-LABEL: @bfloat16_result
// CHECK-NEXT: "ttir.matmul"
// CHECK-NEXT: return
func.func @bfloat16_result(%x: tensor<4x4xbf16>) -> tensor<4x4xbf16> {
  %0 = "ttir.matmul"(%x, %x) <{precision = "highest"}> : (tensor<4x4xbf16>, tensor<4x4xbf16>) -> tensor<4x4xbf16>
  return %0 : tensor<4x4xbf16>
}

// CHECK-LABEL: @precise_convolution
// CHECK-NOT: "ttir.conv2d"
// CHECK: "ttir.matmul"{{.*}}precision = "exact"
func.func @precise_convolution(%x: tensor<1x5x5x2xf32>, %w: tensor<4x2x3x3xf32>) -> tensor<1x3x3x4xf32> {
  %0 = "ttir.conv2d"(%x, %w) <{stride = [1, 1], padding = [0, 0, 0, 0], dilation = [1, 1], groups = 1, precision = "highest"}> : (tensor<1x5x5x2xf32>, tensor<4x2x3x3xf32>) -> tensor<1x3x3x4xf32>
  return %0 : tensor<1x3x3x4xf32>
}

// CHECK-LABEL: @quantised
// CHECK-COUNT-2: "ttir.matmul"{{.*}}precision = "exact"
// CHECK-NOT: "ttir.matmul"
func.func @quantised(%x: tensor<256x256xi8>) -> tensor<256x256xi32> {
  %0 = "ttir.typecast"(%x) : (tensor<256x256xi8>) -> tensor<256x256xi32>
  %1 = "ttir.matmul"(%0, %0) : (tensor<256x256xi32>, tensor<256x256xi32>) -> tensor<256x256xi32>
  return %1 : tensor<256x256xi32>
}

// CHECK-LABEL: @widened_operands
// CHECK-NOT: "ttir.concat"
// CHECK: return
func.func @widened_operands(%x: tensor<4x4xbf16>) -> tensor<4x4xf32> {
  %0 = "ttir.typecast"(%x) : (tensor<4x4xbf16>) -> tensor<4x4xf32>
  %1 = "ttir.permute"(%0) <{permutation = array<i64: 1, 0>}> : (tensor<4x4xf32>) -> tensor<4x4xf32>
  %2 = "ttir.matmul"(%0, %1) <{precision = "highest"}> : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  return %2 : tensor<4x4xf32>
}
