// RUN: ttc opt %s --ttir-sum-pixels | filecheck %s

// CHECK-LABEL: @two_statistics_share_a_transpose
// CHECK: "ttir.permute"{{.*}}0, 1, 3, 2{{.*}}xbf16>
// CHECK-NOT: 0, 1, 3, 2
// CHECK: "ttir.sum"{{.*}}dim_arg = [3 : i32]
// CHECK-NOT: 0, 1, 3, 2
// CHECK: "ttir.sum"{{.*}}dim_arg = [3 : i32]
func.func @two_statistics_share_a_transpose(%x: tensor<1x64x64x32xbf16>, %y: tensor<1x64x64x32xbf16>) -> (tensor<1x1x1x32xf32>, tensor<1x1x1x32xf32>) {
  %0 = "ttir.typecast"(%x) : (tensor<1x64x64x32xbf16>) -> tensor<1x64x64x32xf32>
  %1 = "ttir.typecast"(%x) : (tensor<1x64x64x32xbf16>) -> tensor<1x64x64x32xf32>
  %2 = "ttir.multiply"(%1, %1) : (tensor<1x64x64x32xf32>, tensor<1x64x64x32xf32>) -> tensor<1x64x64x32xf32>
  %3 = "ttir.sum"(%0) <{dim_arg = [1, 2], keep_dim = true}> : (tensor<1x64x64x32xf32>) -> tensor<1x1x1x32xf32>
  %4 = "ttir.sum"(%2) <{dim_arg = [1, 2], keep_dim = true}> : (tensor<1x64x64x32xf32>) -> tensor<1x1x1x32xf32>
  return %3, %4 : tensor<1x1x1x32xf32>, tensor<1x1x1x32xf32>
}

// CHECK-LABEL: @one_sum_of_each_image_does_not_pay_for_it
// CHECK-NOT: "ttir.permute"
// CHECK: return
func.func @one_sum_of_each_image_does_not_pay_for_it(%x: tensor<1x64x64x32xbf16>, %y: tensor<1x64x64x32xbf16>) -> (tensor<1x1x1x32xf32>, tensor<1x1x1x32xf32>) {
  %0 = "ttir.typecast"(%x) : (tensor<1x64x64x32xbf16>) -> tensor<1x64x64x32xf32>
  %1 = "ttir.typecast"(%y) : (tensor<1x64x64x32xbf16>) -> tensor<1x64x64x32xf32>
  %2 = "ttir.multiply"(%1, %1) : (tensor<1x64x64x32xf32>, tensor<1x64x64x32xf32>) -> tensor<1x64x64x32xf32>
  %3 = "ttir.sum"(%0) <{dim_arg = [1, 2], keep_dim = true}> : (tensor<1x64x64x32xf32>) -> tensor<1x1x1x32xf32>
  %4 = "ttir.sum"(%2) <{dim_arg = [1, 2], keep_dim = true}> : (tensor<1x64x64x32xf32>) -> tensor<1x1x1x32xf32>
  return %3, %4 : tensor<1x1x1x32xf32>, tensor<1x1x1x32xf32>
}
