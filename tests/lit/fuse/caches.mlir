// RUN: ttc opt %s --ttir-fuse-caches | filecheck %s

// CHECK-LABEL: @positions_before_heads
// CHECK: "ttir.arrange"{{.*}}order = [0, 2, 1, 3], shape = [2, 2, 64, 32]
// CHECK: "ttir.update_cache"
// CHECK: "ttir.restore"
func.func @positions_before_heads(%cache: tensor<2x45x2x32xbf16> {ttcore.donated}, %row: tensor<2x1x2x32xbf16>, %at: tensor<2x1x1x1xi32>) -> tensor<2x45x2x32xbf16> {
  %0 = "ttir.full"() <{fill_value = 0 : i64}> : () -> tensor<1x1x1x1xi32>
  %1 = "ttir.full"() <{fill_value = true}> : () -> tensor<1x1x1x1xi1>
  %2 = "ttir.update_window"(%cache, %row, %1, %0, %at, %0, %0) : (tensor<2x45x2x32xbf16>, tensor<2x1x2x32xbf16>, tensor<1x1x1x1xi1>, tensor<1x1x1x1xi32>, tensor<2x1x1x1xi32>, tensor<1x1x1x1xi32>, tensor<1x1x1x1xi32>) -> tensor<2x45x2x32xbf16>
  return %2 : tensor<2x45x2x32xbf16>
}

// CHECK-LABEL: @neither_donated_nor_attended
// CHECK-NOT: "ttir.update_cache"
// CHECK: "ttir.where"
func.func @neither_donated_nor_attended(%cache: tensor<2x45x2x32xbf16>, %row: tensor<2x1x2x32xbf16>, %at: tensor<2x1x1x1xi32>) -> tensor<2x45x2x32xbf16> {
  %0 = "ttir.full"() <{fill_value = 0 : i64}> : () -> tensor<1x1x1x1xi32>
  %1 = "ttir.full"() <{fill_value = true}> : () -> tensor<1x1x1x1xi1>
  %2 = "ttir.update_window"(%cache, %row, %1, %0, %at, %0, %0) : (tensor<2x45x2x32xbf16>, tensor<2x1x2x32xbf16>, tensor<1x1x1x1xi1>, tensor<1x1x1x1xi32>, tensor<2x1x1x1xi32>, tensor<1x1x1x1xi32>, tensor<1x1x1x1xi32>) -> tensor<2x45x2x32xbf16>
  return %2 : tensor<2x45x2x32xbf16>
}

// CHECK-LABEL: @part_of_each_head
// CHECK-NOT: "ttir.update_cache"
// CHECK: "ttir.where"
func.func @part_of_each_head(%cache: tensor<2x2x64x32xbf16> {ttcore.donated}, %row: tensor<2x2x1x16xbf16>, %at: tensor<2x1x1x1xi32>) -> tensor<2x2x64x32xbf16> {
  %0 = "ttir.full"() <{fill_value = 0 : i64}> : () -> tensor<1x1x1x1xi32>
  %1 = "ttir.full"() <{fill_value = true}> : () -> tensor<1x1x1x1xi1>
  %2 = "ttir.update_window"(%cache, %row, %1, %0, %0, %at, %0) : (tensor<2x2x64x32xbf16>, tensor<2x2x1x16xbf16>, tensor<1x1x1x1xi1>, tensor<1x1x1x1xi32>, tensor<1x1x1x1xi32>, tensor<2x1x1x1xi32>, tensor<1x1x1x1xi32>) -> tensor<2x2x64x32xbf16>
  return %2 : tensor<2x2x64x32xbf16>
}
