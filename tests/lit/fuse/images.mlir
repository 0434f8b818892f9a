// RUN: ttc opt %s --ttir-arrange-images | filecheck %s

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
// CHECK: "ttir.sum"(%arg0){{.*}} -> tensor<1x8x1x1xf32>
// CHECK: "ttir.sum"{{.*}}(tensor<2x4xf32>)
func.func @a_group_keeps_its_rows(%x: tensor<1x8x32x32xf32>) -> tensor<1x2x1x1xf32> {
  %0 = "ttir.reshape"(%x) <{shape = [1, 2, 4, 1024]}> : (tensor<1x8x32x32xf32>) -> tensor<1x2x4x1024xf32>
  %1 = "ttir.sum"(%0) <{dim_arg = [2, 3], keep_dim = true}> : (tensor<1x2x4x1024xf32>) -> tensor<1x2x1x1xf32>
  return %1 : tensor<1x2x1x1xf32>
}

// CHECK-LABEL: @a_sum_within_rows_needs_its_own_shape
// CHECK: "ttir.sum"{{.*}}(tensor<1x2x1024x4xf32>)
func.func @a_sum_within_rows_needs_its_own_shape(%x: tensor<1x8x32x32xf32>) -> tensor<1x2x1024x1xf32> {
  %0 = "ttir.reshape"(%x) <{shape = [1, 2, 1024, 4]}> : (tensor<1x8x32x32xf32>) -> tensor<1x2x1024x4xf32>
  %1 = "ttir.sum"(%0) <{dim_arg = [3], keep_dim = true}> : (tensor<1x2x1024x4xf32>) -> tensor<1x2x1024x1xf32>
  return %1 : tensor<1x2x1024x1xf32>
}

// CHECK-LABEL: @channels_are_summed_before_they_are_grouped
// CHECK: "ttir.sum"(%arg0){{.*}} -> tensor<1x1x32xf32>
// CHECK: "ttir.sum"{{.*}}(tensor<8x4xf32>)
func.func @channels_are_summed_before_they_are_grouped(%x: tensor<1x64x32xf32>) -> tensor<1x1x8x1xf32> {
  %0 = "ttir.reshape"(%x) <{shape = [1, 64, 8, 4]}> : (tensor<1x64x32xf32>) -> tensor<1x64x8x4xf32>
  %1 = "ttir.sum"(%0) <{dim_arg = [1, 3], keep_dim = true}> : (tensor<1x64x8x4xf32>) -> tensor<1x1x8x1xf32>
  return %1 : tensor<1x1x8x1xf32>
}

// CHECK-LABEL: @a_region_takes_the_order_of_its_neighbours
// CHECK-NOT: "ttir.permute"
// CHECK: "ttir.slice_static"(%arg0){{.*}} -> tensor<1x16x16x32xbf16>
// CHECK-NOT: "ttir.permute"
// CHECK: return
func.func @a_region_takes_the_order_of_its_neighbours(%x: tensor<1x16x16x64xbf16>) -> tensor<1x16x16x32xbf16> {
  %0 = "ttir.permute"(%x) <{permutation = array<i64: 0, 3, 1, 2>}> : (tensor<1x16x16x64xbf16>) -> tensor<1x64x16x16xbf16>
  %1 = "ttir.slice_static"(%0) <{begins = [0, 32, 0, 0], ends = [1, 64, 16, 16], step = [1, 1, 1, 1]}> : (tensor<1x64x16x16xbf16>) -> tensor<1x32x16x16xbf16>
  %2 = "ttir.tanh"(%1) : (tensor<1x32x16x16xbf16>) -> tensor<1x32x16x16xbf16>
  %3 = "ttir.permute"(%2) <{permutation = array<i64: 0, 2, 3, 1>}> : (tensor<1x32x16x16xbf16>) -> tensor<1x16x16x32xbf16>
  return %3 : tensor<1x16x16x32xbf16>
}

// CHECK-LABEL: @a_region_keeps_an_order_that_needs_fewer_permutes
// CHECK: "ttir.permute"(%arg0)
// CHECK-NOT: "ttir.permute"
// CHECK: return
func.func @a_region_keeps_an_order_that_needs_fewer_permutes(%x: tensor<1x32x32x32xbf16>, %y: tensor<1x32x32x32xbf16>) -> tensor<1x32x32x32xbf16> {
  %0 = "ttir.permute"(%x) <{permutation = array<i64: 0, 3, 1, 2>}> : (tensor<1x32x32x32xbf16>) -> tensor<1x32x32x32xbf16>
  %1 = "ttir.add"(%0, %y) : (tensor<1x32x32x32xbf16>, tensor<1x32x32x32xbf16>) -> tensor<1x32x32x32xbf16>
  return %1 : tensor<1x32x32x32xbf16>
}
