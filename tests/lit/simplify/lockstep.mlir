// RUN: ttc opt %s --target n300 --stablehlo-to-ttir --ttir-lockstep --split-input-file | filecheck %s

// CHECK-LABEL: @by_chip
// CHECK-NOT: ttcore.case
// CHECK: "ttir.neg"
// CHECK: "ttir.where"
module attributes {mhlo.num_partitions = 2 : i32} {
  func.func @by_chip(%x: tensor<4xf32>) -> tensor<4xf32> {
    %id = stablehlo.partition_id : tensor<ui32>
    %index = stablehlo.convert %id : (tensor<ui32>) -> tensor<i32>
    %0 = "stablehlo.case"(%index) ({
      %1 = stablehlo.negate %x : tensor<4xf32>
      stablehlo.return %1 : tensor<4xf32>
    }, {
      stablehlo.return %x : tensor<4xf32>
    }) : (tensor<i32>) -> tensor<4xf32>
    return %0 : tensor<4xf32>
  }
}

// -----

// The sum over all chips is the same on each, so the branch stays.
// CHECK-LABEL: @by_sum
// CHECK: "ttcore.case"
// CHECK-NOT: ttir.where
sdy.mesh @mesh = <["x"=2]>
func.func @by_sum(%x: tensor<4xi32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}]>}) -> tensor<4xi32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %index = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<4xi32>, tensor<i32>) -> tensor<i32>
  %0 = "stablehlo.case"(%index) ({
    %1 = stablehlo.negate %x : tensor<4xi32>
    stablehlo.return %1 : tensor<4xi32>
  }, {
    stablehlo.return %x : tensor<4xi32>
  }) : (tensor<i32>) -> tensor<4xi32>
  return %0 : tensor<4xi32>
}
