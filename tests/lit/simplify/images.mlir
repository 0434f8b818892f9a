// RUN: ttc opt %s --ttir-canonicalize | filecheck %s

// CHECK-LABEL: @zeros_become_padding
// CHECK-NEXT: "ttir.permute"(%arg0)
// CHECK-NEXT: "ttir.conv2d"{{.*}}padding = {{.*}}0, 1, 0, 1
func.func @zeros_become_padding(%x: tensor<1x2x4x4xf32>, %w: tensor<3x2x3x3xf32>) -> tensor<1x2x2x3xf32> {
  %0 = "ttir.pad"(%x) <{padding = [0, 0, 0, 0, 0, 1, 0, 1], value = 0.0}> : (tensor<1x2x4x4xf32>) -> tensor<1x2x5x5xf32>
  %1 = "ttir.permute"(%0) <{permutation = array<i64: 0, 2, 3, 1>}> : (tensor<1x2x5x5xf32>) -> tensor<1x5x5x2xf32>
  %2 = "ttir.conv2d"(%1, %w) <{stride = [2, 2], padding = [0, 0, 0, 0], dilation = [1, 1], groups = 1}> : (tensor<1x5x5x2xf32>, tensor<3x2x3x3xf32>) -> tensor<1x2x2x3xf32>
  return %2 : tensor<1x2x2x3xf32>
}

// CHECK-LABEL: @ones_do_not
// CHECK-NEXT: "ttir.pad"
func.func @ones_do_not(%x: tensor<1x2x4x4xf32>, %w: tensor<3x2x3x3xf32>) -> tensor<1x2x2x3xf32> {
  %0 = "ttir.pad"(%x) <{padding = [0, 0, 0, 0, 0, 1, 0, 1], value = 1.0}> : (tensor<1x2x4x4xf32>) -> tensor<1x2x5x5xf32>
  %1 = "ttir.permute"(%0) <{permutation = array<i64: 0, 2, 3, 1>}> : (tensor<1x2x5x5xf32>) -> tensor<1x5x5x2xf32>
  %2 = "ttir.conv2d"(%1, %w) <{stride = [2, 2], padding = [0, 0, 0, 0], dilation = [1, 1], groups = 1}> : (tensor<1x5x5x2xf32>, tensor<3x2x3x3xf32>) -> tensor<1x2x2x3xf32>
  return %2 : tensor<1x2x2x3xf32>
}

// CHECK-LABEL: @joined_with_channels_last
// CHECK: "ttir.concat"(%0, %arg0) <{dim = 3
// CHECK-NEXT: "ttir.permute"
func.func @joined_with_channels_last(%x: tensor<1x4x4x2xf32>, %w: tensor<2x2x1x1xf32>) -> tensor<1x4x4x4xf32> {
  %0 = "ttir.conv2d"(%x, %w) <{stride = [1, 1], padding = [0, 0, 0, 0], dilation = [1, 1], groups = 1}> : (tensor<1x4x4x2xf32>, tensor<2x2x1x1xf32>) -> tensor<1x4x4x2xf32>
  %1 = "ttir.permute"(%0) <{permutation = array<i64: 0, 3, 1, 2>}> : (tensor<1x4x4x2xf32>) -> tensor<1x2x4x4xf32>
  %2 = "ttir.permute"(%x) <{permutation = array<i64: 0, 3, 1, 2>}> : (tensor<1x4x4x2xf32>) -> tensor<1x2x4x4xf32>
  %3 = "ttir.concat"(%1, %2) <{dim = 1 : si32}> : (tensor<1x2x4x4xf32>, tensor<1x2x4x4xf32>) -> tensor<1x4x4x4xf32>
  return %3 : tensor<1x4x4x4xf32>
}

// CHECK-LABEL: @joined_in_two_orders
// CHECK: "ttir.concat"{{.*}}dim = 1
// CHECK-NEXT: return
func.func @joined_in_two_orders(%x: tensor<1x4x4x2xf32>, %w: tensor<2x2x1x1xf32>) -> tensor<1x4x4x4xf32> {
  %0 = "ttir.conv2d"(%x, %w) <{stride = [1, 1], padding = [0, 0, 0, 0], dilation = [1, 1], groups = 1}> : (tensor<1x4x4x2xf32>, tensor<2x2x1x1xf32>) -> tensor<1x4x4x2xf32>
  %1 = "ttir.permute"(%0) <{permutation = array<i64: 0, 3, 1, 2>}> : (tensor<1x4x4x2xf32>) -> tensor<1x2x4x4xf32>
  %2 = "ttir.permute"(%x) <{permutation = array<i64: 0, 3, 2, 1>}> : (tensor<1x4x4x2xf32>) -> tensor<1x2x4x4xf32>
  %3 = "ttir.concat"(%1, %2) <{dim = 1 : si32}> : (tensor<1x2x4x4xf32>, tensor<1x2x4x4xf32>) -> tensor<1x4x4x4xf32>
  return %3 : tensor<1x4x4x4xf32>
}

// CHECK-LABEL: @pooled_with_channels_last
// CHECK-NEXT: "ttir.conv2d"
// CHECK-NEXT: "ttir.sum"(%0)
// CHECK-NEXT: "ttir.reshape"
func.func @pooled_with_channels_last(%x: tensor<2x4x4x2xf32>, %w: tensor<3x2x1x1xf32>) -> tensor<2x3x1x1xf32> {
  %0 = "ttir.conv2d"(%x, %w) <{stride = [1, 1], padding = [0, 0, 0, 0], dilation = [1, 1], groups = 1}> : (tensor<2x4x4x2xf32>, tensor<3x2x1x1xf32>) -> tensor<2x4x4x3xf32>
  %1 = "ttir.permute"(%0) <{permutation = array<i64: 0, 3, 1, 2>}> : (tensor<2x4x4x3xf32>) -> tensor<2x3x4x4xf32>
  %2 = "ttir.sum"(%1) <{dim_arg = [2, 3], keep_dim = true}> : (tensor<2x3x4x4xf32>) -> tensor<2x3x1x1xf32>
  return %2 : tensor<2x3x1x1xf32>
}

// CHECK-LABEL: @summed_over_channels
// CHECK: "ttir.permute"
// CHECK-NEXT: "ttir.sum"
func.func @summed_over_channels(%x: tensor<2x4x4x2xf32>, %w: tensor<3x2x1x1xf32>) -> tensor<2x1x4x4xf32> {
  %0 = "ttir.conv2d"(%x, %w) <{stride = [1, 1], padding = [0, 0, 0, 0], dilation = [1, 1], groups = 1}> : (tensor<2x4x4x2xf32>, tensor<3x2x1x1xf32>) -> tensor<2x4x4x3xf32>
  %1 = "ttir.permute"(%0) <{permutation = array<i64: 0, 3, 1, 2>}> : (tensor<2x4x4x3xf32>) -> tensor<2x3x4x4xf32>
  %2 = "ttir.sum"(%1) <{dim_arg = [1], keep_dim = true}> : (tensor<2x3x4x4xf32>) -> tensor<2x1x4x4xf32>
  return %2 : tensor<2x1x4x4xf32>
}
