// RUN: ttc opt %s --ttir-fold-layers | filecheck %s

!picture = tensor<1x8x8x3xbf16>
!weight = tensor<4x3x3x3xbf16>
!half = tensor<1x4x4x4xbf16>

// CHECK-LABEL: @patches_become_channels
// CHECK: "ttir.regroup"(%arg0){{.*}}order = [0, 1, 3, 2, 4, 5], split = [1, 4, 2, 4, 2, 3]
// CHECK: "ttir.conv2d"{{.*}}stride = [1, 1]{{.*}}(tensor<1x4x4x12xbf16>, tensor<4x12x1x1xbf16>)
func.func @patches_become_channels(%x: !picture, %w: tensor<4x3x2x2xbf16>) -> !half {
  %0 = "ttir.conv2d"(%x, %w) <{stride = [2, 2], padding = [0, 0, 0, 0], dilation = [1, 1], groups = 1}> : (!picture, tensor<4x3x2x2xbf16>) -> !half
  return %0 : !half
}

// CHECK-LABEL: @channels_first_with_a_window_that_ends_inside_a_stride
// CHECK: "ttir.regroup"(%arg0){{.*}}order = [0, 2, 4, 3, 5, 1], split = [1, 3, 4, 2, 4, 2]
// CHECK: "ttir.conv2d"{{.*}}padding = [1, 0, 1, 0]{{.*}}(tensor<1x4x4x12xbf16>, tensor<4x12x2x2xbf16>)
func.func @channels_first_with_a_window_that_ends_inside_a_stride(%x: tensor<1x3x8x8xbf16>, %w: !weight) -> !half {
  %0 = "ttir.permute"(%x) <{permutation = array<i64: 0, 2, 3, 1>}> : (tensor<1x3x8x8xbf16>) -> !picture
  %1 = "ttir.conv2d"(%0, %w) <{stride = [2, 2], padding = [1, 1, 1, 1], dilation = [1, 1], groups = 1}> : (!picture, !weight) -> !half
  return %1 : !half
}

// CHECK-LABEL: @a_computed_picture_stays
// CHECK-NOT: "ttir.regroup"
func.func @a_computed_picture_stays(%x: !picture, %w: !weight) -> !half {
  %0 = "ttir.exp"(%x) : (!picture) -> !picture
  %1 = "ttir.conv2d"(%0, %w) <{stride = [2, 2], padding = [1, 1, 1, 1], dilation = [1, 1], groups = 1}> : (!picture, !weight) -> !half
  return %1 : !half
}

// CHECK-LABEL: @a_picture_with_another_reader_stays
// CHECK-NOT: "ttir.regroup"
func.func @a_picture_with_another_reader_stays(%x: !picture, %w: !weight) -> (!half, !picture) {
  %0 = "ttir.exp"(%x) : (!picture) -> !picture
  %1 = "ttir.conv2d"(%x, %w) <{stride = [2, 2], padding = [1, 1, 1, 1], dilation = [1, 1], groups = 1}> : (!picture, !weight) -> !half
  return %1, %0 : !half, !picture
}

// CHECK-LABEL: @sides_that_the_stride_does_not_divide_stay
// CHECK-NOT: "ttir.regroup"
func.func @sides_that_the_stride_does_not_divide_stay(%x: tensor<1x7x7x3xbf16>, %w: !weight) -> !half {
  %0 = "ttir.conv2d"(%x, %w) <{stride = [2, 2], padding = [1, 1, 1, 1], dilation = [1, 1], groups = 1}> : (tensor<1x7x7x3xbf16>, !weight) -> !half
  return %0 : !half
}

// CHECK-LABEL: @channels_first_mean
// CHECK: "ttir.avg_pool2d"{{.*}}divisor = 16
func.func @channels_first_mean(%x: tensor<2x4x4x8xbf16>, %w: tensor<4x8x3x3xbf16>) -> tensor<2x4x1x1xbf16> {
  %0 = "ttir.conv2d"(%x, %w) <{stride = [1, 1], padding = [1, 1, 1, 1], dilation = [1, 1], groups = 1}> : (tensor<2x4x4x8xbf16>, tensor<4x8x3x3xbf16>) -> tensor<2x4x4x4xbf16>
  %1 = "ttir.typecast"(%0) : (tensor<2x4x4x4xbf16>) -> tensor<2x4x4x4xf32>
  %2 = "ttir.sum"(%1) <{dim_arg = [1, 2], keep_dim = true}> : (tensor<2x4x4x4xf32>) -> tensor<2x1x1x4xf32>
  %3 = "ttir.reshape"(%2) <{shape = [2, 4, 1, 1]}> : (tensor<2x1x1x4xf32>) -> tensor<2x4x1x1xf32>
  %count = "ttir.full"() <{fill_value = 16.0}> : () -> tensor<1x1x1x1xf32>
  %4 = "ttir.div"(%3, %count) : (tensor<2x4x1x1xf32>, tensor<1x1x1x1xf32>) -> tensor<2x4x1x1xf32>
  %5 = "ttir.typecast"(%4) : (tensor<2x4x1x1xf32>) -> tensor<2x4x1x1xbf16>
  return %5 : tensor<2x4x1x1xbf16>
}

// CHECK-LABEL: @another_divisor
// CHECK-NOT: "ttir.avg_pool2d"
func.func @another_divisor(%x: tensor<2x4x4x8xbf16>, %w: tensor<4x8x3x3xbf16>) -> tensor<2x4x1x1xbf16> {
  %0 = "ttir.conv2d"(%x, %w) <{stride = [1, 1], padding = [1, 1, 1, 1], dilation = [1, 1], groups = 1}> : (tensor<2x4x4x8xbf16>, tensor<4x8x3x3xbf16>) -> tensor<2x4x4x4xbf16>
  %1 = "ttir.typecast"(%0) : (tensor<2x4x4x4xbf16>) -> tensor<2x4x4x4xf32>
  %2 = "ttir.sum"(%1) <{dim_arg = [1, 2], keep_dim = true}> : (tensor<2x4x4x4xf32>) -> tensor<2x1x1x4xf32>
  %3 = "ttir.reshape"(%2) <{shape = [2, 4, 1, 1]}> : (tensor<2x1x1x4xf32>) -> tensor<2x4x1x1xf32>
  %count = "ttir.full"() <{fill_value = 17.0}> : () -> tensor<1x1x1x1xf32>
  %4 = "ttir.div"(%3, %count) : (tensor<2x4x1x1xf32>, tensor<1x1x1x1xf32>) -> tensor<2x4x1x1xf32>
  %5 = "ttir.typecast"(%4) : (tensor<2x4x1x1xf32>) -> tensor<2x4x1x1xbf16>
  return %5 : tensor<2x4x1x1xbf16>
}
