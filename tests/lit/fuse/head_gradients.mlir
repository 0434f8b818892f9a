// RUN: ttc opt %s --ttir-fold-layers | filecheck %s

// CHECK-LABEL: @heads_of_one_tensor
// CHECK: "ttir.split_query_key_value_and_split_heads"
// CHECK-NEXT: "ttir.concat"
// CHECK-NEXT: return
func.func @heads_of_one_tensor(%x: tensor<2x32x8xf32>, %w: tensor<8x128xf32>) -> tensor<2x4x32x32xf32> {
  %rows = "ttir.matmul"(%x, %w) : (tensor<2x32x8xf32>, tensor<8x128xf32>) -> tensor<2x32x128xf32>
  %r = "ttir.reshape"(%rows) <{shape = [2, 32, 4, 32]}> : (tensor<2x32x128xf32>) -> tensor<2x32x4x32xf32>
  %h = "ttir.permute"(%r) <{permutation = array<i64: 0, 2, 1, 3>}> : (tensor<2x32x4x32xf32>) -> tensor<2x4x32x32xf32>
  return %h : tensor<2x4x32x32xf32>
}

// CHECK-LABEL: @heads_before_the_batch
// CHECK: "ttir.permute"
func.func @heads_before_the_batch(%x: tensor<2x32x8xf32>, %w: tensor<8x128xf32>) -> tensor<4x2x32x32xf32> {
  %rows = "ttir.matmul"(%x, %w) : (tensor<2x32x8xf32>, tensor<8x128xf32>) -> tensor<2x32x128xf32>
  %r = "ttir.reshape"(%rows) <{shape = [2, 32, 4, 32]}> : (tensor<2x32x128xf32>) -> tensor<2x32x4x32xf32>
  %h = "ttir.permute"(%r) <{permutation = array<i64: 2, 0, 1, 3>}> : (tensor<2x32x4x32xf32>) -> tensor<4x2x32x32xf32>
  return %h : tensor<4x2x32x32xf32>
}
