// RUN: ttc opt %s --ttir-generate-convolutions | filecheck %s
// RUN: ttc opt %s --ttir-generate-convolutions --ttir-sum-channels | filecheck %s --check-prefix=SUMS

!images = tensor<8x6x6x32xbf16>
!weight = tensor<32x32x3x3xbf16>
!channels = tensor<1x1x1x32xbf16>

// The relu between two layers stays in the order of their images.
// CHECK-LABEL: @trained
// CHECK: "ttir.kernel_call"{{.*}} -> tensor<6x6x8x32xbf16>
// CHECK-NEXT: "ttir.relu"{{.*}} -> tensor<6x6x8x32xbf16>
// CHECK: "ttir.kernel_call"{{.*}} -> tensor<6x6x8x32xbf16>
// SUMS-LABEL: @trained
// SUMS-COUNT-3: "ttir.kernel_call"
// SUMS: return
func.func @trained(%x: !images, %w: !weight) -> (!channels, !weight) {
  %0 = "ttir.conv2d"(%x, %w) <{stride = [1, 1], padding = [1, 1, 1, 1], dilation = [1, 1], groups = 1}> : (!images, !weight) -> !images
  %1 = "ttir.relu"(%0) : (!images) -> !images
  %2 = "ttir.conv2d"(%1, %w) <{stride = [1, 1], padding = [1, 1, 1, 1], dilation = [1, 1], groups = 1}> : (!images, !weight) -> !images
  %3 = "ttir.sum"(%2) <{dim_arg = [0, 1, 2], keep_dim = true}> : (!images) -> !channels
  %4 = "ttir.neg"(%w) : (!weight) -> !weight
  return %3, %4 : !channels, !weight
}

// CHECK-LABEL: @fixed_weight
// CHECK-NEXT: "ttir.conv2d"
// SUMS-LABEL: @fixed_weight
// SUMS-NEXT: "ttir.conv2d"
// SUMS-NEXT: "ttir.sum"
func.func @fixed_weight(%x: !images, %w: !weight) -> !channels {
  %0 = "ttir.conv2d"(%x, %w) <{stride = [1, 1], padding = [1, 1, 1, 1], dilation = [1, 1], groups = 1}> : (!images, !weight) -> !images
  %1 = "ttir.sum"(%0) <{dim_arg = [0, 1, 2], keep_dim = true}> : (!images) -> !channels
  return %1 : !channels
}

!one = tensor<1x6x6x32xbf16>

// CHECK-LABEL: @one_image
// CHECK-NEXT: "ttir.conv2d"
func.func @one_image(%x: !one, %w: !weight) -> (!one, !weight) {
  %0 = "ttir.conv2d"(%x, %w) <{stride = [1, 1], padding = [1, 1, 1, 1], dilation = [1, 1], groups = 1}> : (!one, !weight) -> !one
  %1 = "ttir.neg"(%w) : (!weight) -> !weight
  return %0, %1 : !one, !weight
}
