// RUN: ttc opt %s --target qb2 --ttir-canonicalize --ttir-decompose-collectives --ttir-prepare-weights | filecheck %s

module attributes {ttcore.partition = [[2, 2], [], []]} {

// CHECK-LABEL: @whole_tiles_stay
// CHECK-NEXT: "ttir.all_gather"{{.*}}tensor<5x64xf32>
// CHECK-NEXT: return
func.func @whole_tiles_stay(%x: tensor<5x32xf32>) -> tensor<5x64xf32> {
  %0 = "ttir.all_gather"(%x) <{group_size = 2, cluster_axis = 0, all_gather_dim = 1 : si32}> : (tensor<5x32xf32>) -> tensor<5x64xf32>
  return %0 : tensor<5x64xf32>
}

// CHECK-LABEL: @ragged_parts_are_stacked
// CHECK: "ttir.all_gather"{{.*}} -> tensor<2x5x33xf32>
// CHECK: "ttir.concat"
func.func @ragged_parts_are_stacked(%x: tensor<5x33xf32>) -> tensor<5x66xf32> {
  %0 = "ttir.all_gather"(%x) <{group_size = 2, cluster_axis = 0, all_gather_dim = 1 : si32}> : (tensor<5x33xf32>) -> tensor<5x66xf32>
  return %0 : tensor<5x66xf32>
}

// CHECK-LABEL: @rows_of_one_are_folded
// CHECK: "ttir.all_reduce"{{.*}} -> tensor<32x128xbf16>
// CHECK: "ttir.all_gather"{{.*}} -> tensor<32x256xbf16>
func.func @rows_of_one_are_folded(%x: tensor<32x1x128xbf16>) -> tensor<32x1x256xbf16> {
  %0 = "ttir.all_reduce"(%x) <{group_size = 2, cluster_axis = 1}> : (tensor<32x1x128xbf16>) -> tensor<32x1x128xbf16>
  %1 = "ttir.all_gather"(%0) <{group_size = 2, cluster_axis = 1, all_gather_dim = 2 : si32}> : (tensor<32x1x128xbf16>) -> tensor<32x1x256xbf16>
  return %1 : tensor<32x1x256xbf16>
}

// CHECK-LABEL: @rows_that_interleave_are_not
// CHECK-NEXT: "ttir.all_gather"{{.*}} -> tensor<8x4x1x128xbf16>
func.func @rows_that_interleave_are_not(%x: tensor<8x2x1x128xbf16>) -> tensor<8x4x1x128xbf16> {
  %0 = "ttir.all_gather"(%x) <{group_size = 2, cluster_axis = 1, all_gather_dim = 1 : si32}> : (tensor<8x2x1x128xbf16>) -> tensor<8x4x1x128xbf16>
  return %0 : tensor<8x4x1x128xbf16>
}

// CHECK-LABEL: @rows_first
// CHECK-NEXT: "ttir.all_gather"{{.*}}cluster_axis = 1
// CHECK-NEXT: "ttir.all_gather"{{.*}}cluster_axis = 0
func.func @rows_first(%x: tensor<32xf32>) -> tensor<128xf32> {
  %0 = "ttir.all_gather"(%x) <{group_size = 4, all_gather_dim = 0 : si32}> : (tensor<32xf32>) -> tensor<128xf32>
  return %0 : tensor<128xf32>
}

// CHECK-LABEL: @integers_are_moved_and_added
// CHECK-NOT: "ttir.all_reduce"
// CHECK: "ttir.all_gather"{{.*}}xi32>
// CHECK: "ttir.add"{{.*}}xi32>
func.func @integers_are_moved_and_added(%x: tensor<7xi32>) -> tensor<7xi32> {
  %0 = "ttir.all_reduce"(%x) <{group_size = 2, cluster_axis = 1}> : (tensor<7xi32>) -> tensor<7xi32>
  return %0 : tensor<7xi32>
}

// CHECK-LABEL: @a_large_sum_is_padded
// CHECK: "ttir.all_reduce"{{.*}}tensor<1024x96xbf16>
func.func @a_large_sum_is_padded(%x: tensor<992x96xbf16>) -> tensor<992x96xbf16> {
  %0 = "ttir.all_reduce"(%x) <{group_size = 2, cluster_axis = 1}> : (tensor<992x96xbf16>) -> tensor<992x96xbf16>
  return %0 : tensor<992x96xbf16>
}

// CHECK-LABEL: @one_that_divides_is_not
// CHECK-NEXT: "ttir.all_reduce"
// CHECK-NEXT: return
func.func @one_that_divides_is_not(%x: tensor<999x128xbf16>) -> tensor<999x128xbf16> {
  %0 = "ttir.all_reduce"(%x) <{group_size = 2, cluster_axis = 1}> : (tensor<999x128xbf16>) -> tensor<999x128xbf16>
  return %0 : tensor<999x128xbf16>
}

// CHECK-LABEL: @sums_of_a_constant_are_not_folded_prepared_or_merged
// CHECK-NOT: "ttcore.load_cached"
// CHECK: "ttir.all_reduce"{{.*}}cluster_axis = 0
// CHECK: "ttir.all_reduce"{{.*}}cluster_axis = 1
func.func @sums_of_a_constant_are_not_folded_prepared_or_merged() -> (tensor<4xf32>, tensor<4xf32>) {
  %0 = "ttir.full"() <{fill_value = 1.0}> : () -> tensor<4xf32>
  %1 = "ttir.all_reduce"(%0) <{group_size = 2, cluster_axis = 0}> : (tensor<4xf32>) -> tensor<4xf32>
  %2 = "ttir.all_reduce"(%0) <{group_size = 2, cluster_axis = 1}> : (tensor<4xf32>) -> tensor<4xf32>
  return %1, %2 : tensor<4xf32>, tensor<4xf32>
}

}
