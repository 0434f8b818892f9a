// RUN: ttc opt %s --ttir-to-ttnn --ttnn-drop-copies | filecheck %s

// CHECK-LABEL: @number
// CHECK-NEXT: "ttcore.load"{{.*}}tensor<4x8xi32, #ttnn.ttnn_layout<tile, dram>>
// CHECK-NEXT: "ttnn.add"{{.*}}input_tensor_b = -1
// CHECK-NEXT: "ttcore.store"{{.*}} -> tensor<4x8xui32>
func.func @number(%x: tensor<4x8xui32>) -> tensor<4x8xui32> {
  %0 = "ttir.full"() <{fill_value = 4294967295}> : () -> tensor<1x1xui32>
  %1 = "ttir.add"(%x, %0) : (tensor<4x8xui32>, tensor<1x1xui32>) -> tensor<4x8xui32>
  return %1 : tensor<4x8xui32>
}

// CHECK-LABEL: @host
// CHECK: "ttnn.from_device"
// CHECK: "ttir.exp"{{.*}}tensor<4xf64>
// CHECK: "ttnn.to_device"
func.func @host(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "ttir.neg"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %1 = "ttir.typecast"(%0) : (tensor<4xf32>) -> tensor<4xf64>
  %2 = "ttir.exp"(%1) : (tensor<4xf64>) -> tensor<4xf64>
  %3 = "ttir.typecast"(%2) : (tensor<4xf64>) -> tensor<4xf32>
  %4 = "ttir.neg"(%3) : (tensor<4xf32>) -> tensor<4xf32>
  return %4 : tensor<4xf32>
}

// CHECK-LABEL: @donated_cache
// CHECK-NOT: "ttnn.clone"
// CHECK: "ttnn.experimental.paged_update_cache"
func.func @donated_cache(%cache: tensor<1x2x64x32xbf16> {ttcore.donated}, %new: tensor<1x2x1x32xbf16>, %at: tensor<i32>) -> tensor<1x2x64x32xbf16> {
  %0 = "ttir.update_cache"(%cache, %new, %at) : (tensor<1x2x64x32xbf16>, tensor<1x2x1x32xbf16>, tensor<i32>) -> tensor<1x2x64x32xbf16>
  return %0 : tensor<1x2x64x32xbf16>
}

// CHECK-LABEL: @donated_cache_still_read
// CHECK: "ttnn.clone"
func.func @donated_cache_still_read(%cache: tensor<1x2x64x32xbf16> {ttcore.donated}, %new: tensor<1x2x1x32xbf16>, %at: tensor<i32>) -> tensor<1x2x64x32xbf16> {
  %0 = "ttir.update_cache"(%cache, %new, %at) : (tensor<1x2x64x32xbf16>, tensor<1x2x1x32xbf16>, tensor<i32>) -> tensor<1x2x64x32xbf16>
  %1 = "ttir.subtract"(%0, %cache) : (tensor<1x2x64x32xbf16>, tensor<1x2x64x32xbf16>) -> tensor<1x2x64x32xbf16>
  return %1 : tensor<1x2x64x32xbf16>
}

// CHECK-LABEL: @borrowed_cache
// CHECK: "ttnn.clone"
func.func @borrowed_cache(%cache: tensor<1x2x64x32xbf16>, %new: tensor<1x2x1x32xbf16>, %at: tensor<i32>) -> tensor<1x2x64x32xbf16> {
  %0 = "ttir.update_cache"(%cache, %new, %at) : (tensor<1x2x64x32xbf16>, tensor<1x2x1x32xbf16>, tensor<i32>) -> tensor<1x2x64x32xbf16>
  return %0 : tensor<1x2x64x32xbf16>
}

// CHECK-LABEL: @doubled_pixels
// CHECK: "ttnn.upsample"{{.*}}scale_factor = [2, 2]{{.*}}(tensor<1x8x8x64xbf16
func.func @doubled_pixels(%x: tensor<1x8x1x8x1x64xbf16>) -> tensor<1x8x2x8x2x64xbf16> {
  %0 = "ttir.broadcast"(%x) <{broadcast_dimensions = array<i64: 1, 1, 2, 1, 2, 1>}> : (tensor<1x8x1x8x1x64xbf16>) -> tensor<1x8x2x8x2x64xbf16>
  return %0 : tensor<1x8x2x8x2x64xbf16>
}

// CHECK-LABEL: @whole_tiles_and_columns_are_repeated
// CHECK-NOT: "ttnn.upsample"
// CHECK: return
func.func @whole_tiles_and_columns_are_repeated(%x: tensor<64x1x64xbf16>, %y: tensor<64x1x1xbf16>) -> (tensor<64x32x64xbf16>, tensor<64x2x64xbf16>) {
  %0 = "ttir.broadcast"(%x) <{broadcast_dimensions = array<i64: 1, 32, 1>}> : (tensor<64x1x64xbf16>) -> tensor<64x32x64xbf16>
  %1 = "ttir.broadcast"(%y) <{broadcast_dimensions = array<i64: 1, 2, 64>}> : (tensor<64x1x1xbf16>) -> tensor<64x2x64xbf16>
  return %0, %1 : tensor<64x32x64xbf16>, tensor<64x2x64xbf16>
}
