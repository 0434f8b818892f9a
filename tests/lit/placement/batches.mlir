// RUN: ttc opt %s --ttir-to-ttnn --ttnn-split-batches | filecheck %s

!weight = tensor<64x64x3x3xbf16>
!many = tensor<16x128x128x64xbf16>
!pooled = tensor<16x32x32x64xbf16>

// The images, their halo and a result take 100 MB, and L1 has 87.
// CHECK-LABEL: @halves
// CHECK: "ttnn.slice"{{.*}}slice_end = [1, 1, 131072, 64]
// CHECK-COUNT-2: "ttnn.conv2d"{{.*}}batch_size = 8
// CHECK-NEXT: "ttnn.add"
// CHECK-NEXT: "ttnn.max_pool2d"{{.*}}batch_size = 8
// CHECK-NEXT: "ttnn.slice"{{.*}}slice_end = [1, 1, 262144, 64]
// CHECK: "ttnn.concat"{{.*}} -> tensor<1x1x16384x64xbf16
func.func @halves(%x: !many, %w: !weight) -> !pooled {
  %0 = "ttir.conv2d"(%x, %w) <{stride = [1, 1], padding = [1, 1, 1, 1], dilation = [1, 1], groups = 1}> : (!many, !weight) -> !many
  %1 = "ttir.conv2d"(%0, %w) <{stride = [1, 1], padding = [1, 1, 1, 1], dilation = [1, 1], groups = 1}> : (!many, !weight) -> !many
  %2 = "ttir.add"(%0, %1) : (!many, !many) -> !many
  %3 = "ttir.max_pool2d"(%2) <{kernel = [4, 4], stride = [4, 4], padding = [0, 0, 0, 0]}> : (!many) -> !pooled
  return %3 : !pooled
}

// CHECK-LABEL: @a_batch_that_fits
// CHECK-NOT: "ttnn.slice"
func.func @a_batch_that_fits(%x: !pooled, %w: !weight) -> !pooled {
  %0 = "ttir.conv2d"(%x, %w) <{stride = [1, 1], padding = [1, 1, 1, 1], dilation = [1, 1], groups = 1}> : (!pooled, !weight) -> !pooled
  %1 = "ttir.conv2d"(%0, %w) <{stride = [1, 1], padding = [1, 1, 1, 1], dilation = [1, 1], groups = 1}> : (!pooled, !weight) -> !pooled
  return %1 : !pooled
}

// CHECK-LABEL: @images_that_another_batch_is_added_to
// CHECK-NOT: "ttnn.slice"
func.func @images_that_another_batch_is_added_to(%x: !many, %y: !many, %w: !weight) -> !many {
  %0 = "ttir.conv2d"(%x, %w) <{stride = [1, 1], padding = [1, 1, 1, 1], dilation = [1, 1], groups = 1}> : (!many, !weight) -> !many
  %1 = "ttir.add"(%0, %y) : (!many, !many) -> !many
  %2 = "ttir.conv2d"(%1, %w) <{stride = [1, 1], padding = [1, 1, 1, 1], dilation = [1, 1], groups = 1}> : (!many, !weight) -> !many
  return %2 : !many
}
