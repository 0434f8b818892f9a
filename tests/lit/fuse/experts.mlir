// RUN: ttc opt %s --ttir-fuse-layers | filecheck %s

// CHECK-LABEL: @chosen_experts
// CHECK-NOT: "ttir.gather"
// CHECK: "ttir.expert_matmul"(%arg0, %arg1, %{{.*}})
// CHECK-NOT: "ttir.matmul"
func.func @chosen_experts(%x: tensor<2x1x64xbf16>, %w: tensor<8x64x32xbf16>, %chosen: tensor<2x1x1xi32>) -> tensor<2x1x32xbf16> {
  %0 = "ttir.gather"(%w, %chosen) <{dim = 0 : i32}> : (tensor<8x64x32xbf16>, tensor<2x1x1xi32>) -> tensor<2x64x32xbf16>
  %1 = "ttir.matmul"(%x, %0) : (tensor<2x1x64xbf16>, tensor<2x64x32xbf16>) -> tensor<2x1x32xbf16>
  return %1 : tensor<2x1x32xbf16>
}

// CHECK-LABEL: @another_expert_for_each_row_of_a_weight
// CHECK-NOT: "ttir.expert_matmul"
func.func @another_expert_for_each_row_of_a_weight(%x: tensor<2x1x64xbf16>, %w: tensor<8x64x32xbf16>, %chosen: tensor<2x64x1xi32>) -> tensor<2x1x32xbf16> {
  %0 = "ttir.gather"(%w, %chosen) <{dim = 0 : i32}> : (tensor<8x64x32xbf16>, tensor<2x64x1xi32>) -> tensor<2x64x32xbf16>
  %1 = "ttir.matmul"(%x, %0) : (tensor<2x1x64xbf16>, tensor<2x64x32xbf16>) -> tensor<2x1x32xbf16>
  return %1 : tensor<2x1x32xbf16>
}

// CHECK-LABEL: @pages_of_a_cache
// CHECK-NOT: "ttir.expert_matmul"
func.func @pages_of_a_cache(%x: tensor<2x1x64xbf16>, %w: tensor<8x64x32xbf16> {ttcore.donated}, %chosen: tensor<2x1x1xi32>) -> tensor<2x1x32xbf16> {
  %0 = "ttir.gather"(%w, %chosen) <{dim = 0 : i32}> : (tensor<8x64x32xbf16>, tensor<2x1x1xi32>) -> tensor<2x64x32xbf16>
  %1 = "ttir.matmul"(%x, %0) : (tensor<2x1x64xbf16>, tensor<2x64x32xbf16>) -> tensor<2x1x32xbf16>
  return %1 : tensor<2x1x32xbf16>
}
