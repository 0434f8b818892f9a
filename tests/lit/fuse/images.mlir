// RUN: ttc opt %s --ttir-fold-layers | filecheck %s

// CHECK-LABEL: @channels_first_is_enlarged_with_channels_last
// CHECK: "ttir.permute"(%arg0){{.*}}0, 2, 3, 1
// CHECK: "ttir.broadcast"{{.*}} -> tensor<1x4x2x5x2x3xf32>
// CHECK: "ttir.permute"{{.*}}0, 3, 1, 2
func.func @channels_first_is_enlarged_with_channels_last(%x: tensor<1x3x4x5xf32>) -> tensor<1x3x8x10xf32> {
  %0 = "ttir.reshape"(%x) <{shape = [1, 3, 4, 1, 5, 1]}> : (tensor<1x3x4x5xf32>) -> tensor<1x3x4x1x5x1xf32>
  %1 = "ttir.broadcast"(%0) <{broadcast_dimensions = array<i64: 1, 1, 1, 2, 1, 2>}> : (tensor<1x3x4x1x5x1xf32>) -> tensor<1x3x4x2x5x2xf32>
  %2 = "ttir.reshape"(%1) <{shape = [1, 3, 8, 10]}> : (tensor<1x3x4x2x5x2xf32>) -> tensor<1x3x8x10xf32>
  return %2 : tensor<1x3x8x10xf32>
}

// CHECK-LABEL: @tiling_is_no_enlargement
// CHECK-NOT: "ttir.permute"
// CHECK: return
func.func @tiling_is_no_enlargement(%x: tensor<1x3x4x5xf32>) -> tensor<1x3x8x10xf32> {
  %0 = "ttir.reshape"(%x) <{shape = [1, 3, 1, 4, 1, 5]}> : (tensor<1x3x4x5xf32>) -> tensor<1x3x1x4x1x5xf32>
  %1 = "ttir.broadcast"(%0) <{broadcast_dimensions = array<i64: 1, 1, 2, 1, 2, 1>}> : (tensor<1x3x1x4x1x5xf32>) -> tensor<1x3x2x4x2x5xf32>
  %2 = "ttir.reshape"(%1) <{shape = [1, 3, 8, 10]}> : (tensor<1x3x2x4x2x5xf32>) -> tensor<1x3x8x10xf32>
  return %2 : tensor<1x3x8x10xf32>
}

// CHECK-LABEL: @a_group_keeps_its_rows
// CHECK: "ttir.sum"{{.*}}(tensor<1x2x128x32xf32>)
func.func @a_group_keeps_its_rows(%x: tensor<1x8x32x32xf32>) -> tensor<1x2x1x1xf32> {
  %0 = "ttir.reshape"(%x) <{shape = [1, 2, 4, 1024]}> : (tensor<1x8x32x32xf32>) -> tensor<1x2x4x1024xf32>
  %1 = "ttir.sum"(%0) <{dim_arg = [2, 3], keep_dim = true}> : (tensor<1x2x4x1024xf32>) -> tensor<1x2x1x1xf32>
  return %1 : tensor<1x2x1x1xf32>
}

// CHECK-LABEL: @a_sum_of_each_channel_needs_its_own_rows
// CHECK: "ttir.sum"{{.*}}(tensor<1x2x4x1024xf32>)
func.func @a_sum_of_each_channel_needs_its_own_rows(%x: tensor<1x8x32x32xf32>) -> tensor<1x2x4x1xf32> {
  %0 = "ttir.reshape"(%x) <{shape = [1, 2, 4, 1024]}> : (tensor<1x8x32x32xf32>) -> tensor<1x2x4x1024xf32>
  %1 = "ttir.sum"(%0) <{dim_arg = [3], keep_dim = true}> : (tensor<1x2x4x1024xf32>) -> tensor<1x2x4x1xf32>
  return %1 : tensor<1x2x4x1xf32>
}

// CHECK-LABEL: @channels_are_summed_before_they_are_grouped
// CHECK: "ttir.sum"(%arg0){{.*}} -> tensor<1x1x32xf32>
// CHECK: "ttir.sum"{{.*}}(tensor<1x1x8x4xf32>)
func.func @channels_are_summed_before_they_are_grouped(%x: tensor<1x64x32xf32>) -> tensor<1x1x8x1xf32> {
  %0 = "ttir.reshape"(%x) <{shape = [1, 64, 8, 4]}> : (tensor<1x64x32xf32>) -> tensor<1x64x8x4xf32>
  %1 = "ttir.sum"(%0) <{dim_arg = [1, 3], keep_dim = true}> : (tensor<1x64x8x4xf32>) -> tensor<1x1x8x1xf32>
  return %1 : tensor<1x1x8x1xf32>
}
