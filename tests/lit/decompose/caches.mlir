// RUN: ttc opt %s --ttir-keep-caches | filecheck %s

// CHECK-LABEL: @donated
// CHECK: "ttir.arrange"{{.*}}kept_as = "bfloat16"
// CHECK-NOT: "ttir.permute"
// CHECK: "ttir.restore"{{.*}}kept_as = "bfloat16"
func.func @donated(%cache: tensor<2x45x2x32xbf16> {ttcore.donated}, %row: tensor<2x2x1x32xbf16>, %at: tensor<2xi32>) -> tensor<2x45x2x32xbf16> {
  %0 = "ttir.arrange"(%cache) <{order = [0, 2, 1, 3], shape = [2, 2, 64, 32], split = [2, 45, 2, 32]}> : (tensor<2x45x2x32xbf16>) -> tensor<2x2x64x32xbf16>
  %1 = "ttir.update_cache"(%0, %row, %at) : (tensor<2x2x64x32xbf16>, tensor<2x2x1x32xbf16>, tensor<2xi32>) -> tensor<2x2x64x32xbf16>
  %2 = "ttir.restore"(%1) <{order = [0, 2, 1, 3], shape = [2, 45, 2, 32], split = [2, 45, 2, 32]}> : (tensor<2x2x64x32xbf16>) -> tensor<2x45x2x32xbf16>
  return %2 : tensor<2x45x2x32xbf16>
}

// CHECK-LABEL: @borrowed
// CHECK-NOT: kept_as
// CHECK: "ttir.pad"
// CHECK: "ttir.update_cache"
// CHECK: "ttir.slice_static"
func.func @borrowed(%cache: tensor<2x45x2x32xbf16>, %row: tensor<2x2x1x32xbf16>, %at: tensor<2xi32>) -> tensor<2x45x2x32xbf16> {
  %0 = "ttir.arrange"(%cache) <{order = [0, 2, 1, 3], shape = [2, 2, 64, 32], split = [2, 45, 2, 32]}> : (tensor<2x45x2x32xbf16>) -> tensor<2x2x64x32xbf16>
  %1 = "ttir.update_cache"(%0, %row, %at) : (tensor<2x2x64x32xbf16>, tensor<2x2x1x32xbf16>, tensor<2xi32>) -> tensor<2x2x64x32xbf16>
  %2 = "ttir.restore"(%1) <{order = [0, 2, 1, 3], shape = [2, 45, 2, 32], split = [2, 45, 2, 32]}> : (tensor<2x2x64x32xbf16>) -> tensor<2x45x2x32xbf16>
  return %2 : tensor<2x45x2x32xbf16>
}
