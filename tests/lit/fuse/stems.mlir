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
