// RUN: ttc opt %s --target t3k --stablehlo-to-ttir --split-input-file | filecheck %s

// With no count of partitions, the marks tell. A column split and then a row split need one sum.
// CHECK-LABEL: @mlp(%arg0: tensor<4x8xf32>, %arg1: tensor<8x8xf32>, %arg2: tensor<8x8xf32>) -> tensor<4x8xf32>
// CHECK-NOT: all_gather
// CHECK: "ttir.all_reduce"
// CHECK-NOT: ttir.all_
// CHECK: return
func.func @mlp(%x: tensor<4x8xf32> {mhlo.sharding = "{replicated}"},
               %up: tensor<8x16xf32> {mhlo.sharding = "{devices=[1,2]0,1}"},
               %down: tensor<16x8xf32> {mhlo.sharding = "{devices=[2,1]<=[2]}"}) -> tensor<4x8xf32> {
  %0 = stablehlo.dot %x, %up : (tensor<4x8xf32>, tensor<8x16xf32>) -> tensor<4x16xf32>
  %1 = stablehlo.dot %0, %down : (tensor<4x16xf32>, tensor<16x8xf32>) -> tensor<4x8xf32>
  return %1 : tensor<4x8xf32>
}

// -----
// An unmarked argument is whole on every chip, and an unmarked result stays as it is computed.
// CHECK-LABEL: @call_of_sharding(%arg0: tensor<8x4xf32>) -> tensor<2x4xf32>
// CHECK: "ttir.mesh_partition"
func.func @call_of_sharding(%x: tensor<8x4xf32>) -> tensor<8x4xf32> {
  %0 = stablehlo.custom_call @Sharding(%x) {mhlo.sharding = "{devices=[4,1]<=[4]}"} : (tensor<8x4xf32>) -> tensor<8x4xf32>
  return %0 : tensor<8x4xf32>
}

// -----
// CHECK-LABEL: @marked_op(%arg0: tensor<4x4xf32>) -> tensor<8x4xf32>
// CHECK: "ttir.all_gather"
func.func @marked_op(%x: tensor<8x4xf32> {mhlo.sharding = "{devices=[2,1]0,1}"}) -> tensor<8x4xf32> {
  %0 = stablehlo.negate %x {mhlo.sharding = "{replicated}"} : tensor<8x4xf32>
  return %0 : tensor<8x4xf32>
}

// -----
// CHECK-LABEL: @unspecified_dimension(%arg0: tensor<4x2xf32>) -> tensor<4x2xf32>
// CHECK-NOT: ttir.all_
// CHECK: return
func.func @unspecified_dimension(%x: tensor<8x4xf32> {mhlo.sharding = "{devices=[2,2]<=[4]}"}) -> tensor<8x4xf32> {
  %0 = stablehlo.custom_call @Sharding(%x) {backend_config = "unspecified_dims=[1]",
    mhlo.sharding = "{devices=[2,1,2]<=[4] last_tile_dim_replicate}"} : (tensor<8x4xf32>) -> tensor<8x4xf32>
  return %0 : tensor<8x4xf32>
}

// -----
// CHECK-LABEL: @specified_dimension(%arg0: tensor<4x2xf32>) -> tensor<4x4xf32>
// CHECK: "ttir.all_gather"
func.func @specified_dimension(%x: tensor<8x4xf32> {mhlo.sharding = "{devices=[2,2]<=[4]}"}) -> tensor<8x4xf32> {
  %0 = stablehlo.custom_call @Sharding(%x) {
    mhlo.sharding = "{devices=[2,1,2]<=[4] last_tile_dim_replicate}"} : (tensor<8x4xf32>) -> tensor<8x4xf32>
  return %0 : tensor<8x4xf32>
}

// -----
// The axes of one mesh, though its chips are in no regular order: nothing moves.
// CHECK-LABEL: @ring(%arg0: tensor<4x8xf32>, %arg1: tensor<8x4xf32>) -> tensor<4x4xf32>
// CHECK-NOT: ttir.{{all_|collective|mesh}}
// CHECK: return
func.func @ring(%a: tensor<8x8xf32> {mhlo.sharding = "{devices=[2,1,2]0,1,3,2 last_tile_dim_replicate}"},
                %b: tensor<8x8xf32> {mhlo.sharding = "{devices=[1,2,2]0,3,1,2 last_tile_dim_replicate}"}) -> tensor<8x8xf32> {
  %0 = stablehlo.dot %a, %b : (tensor<8x8xf32>, tensor<8x8xf32>) -> tensor<8x8xf32>
  return %0 : tensor<8x8xf32>
}

// -----
// CHECK-LABEL: @tuples(%arg0: tensor<4xf32>, %arg1: tensor<8xf32>) -> (tensor<4xf32>, tensor<8xf32>)
// CHECK: "ttir.all_gather"
func.func @tuples(%t: tuple<tensor<8xf32>, tensor<8xf32>> {mhlo.sharding = "{{devices=[2]0,1}, {replicated}}"})
    -> tuple<tensor<8xf32>, tuple<tensor<8xf32>>> {
  %a = stablehlo.get_tuple_element %t[0] : (tuple<tensor<8xf32>, tensor<8xf32>>) -> tensor<8xf32>
  %b = stablehlo.get_tuple_element %t[1] : (tuple<tensor<8xf32>, tensor<8xf32>>) -> tensor<8xf32>
  %inner = stablehlo.tuple %a : tuple<tensor<8xf32>>
  %r = stablehlo.tuple %b, %inner {mhlo.sharding = "{{devices=[2]0,1}, {replicated}}"} : tuple<tensor<8xf32>, tuple<tensor<8xf32>>>
  return %r : tuple<tensor<8xf32>, tuple<tensor<8xf32>>>
}

// -----
// CHECK-LABEL: @inner_function(%arg0: tensor<8xf32>) -> tensor<4xf32>
func.func private @inner(%x: tensor<8xf32> {mhlo.sharding = "{devices=[2]0,1}"}) -> tensor<8xf32> {
  %0 = stablehlo.negate %x : tensor<8xf32>
  return %0 : tensor<8xf32>
}
func.func @inner_function(%x: tensor<8xf32>) -> tensor<8xf32> {
  %0 = call @inner(%x) : (tensor<8xf32>) -> tensor<8xf32>
  return %0 : tensor<8xf32>
}

// -----
// A serialised OpSharding.
// CHECK-LABEL: @serialised(%arg0: tensor<4xf32>) -> tensor<4xf32>
func.func @serialised(%x: tensor<8xf32> {mhlo.sharding = "\08\03\1A\01\02\22\02\00\01"}) -> tensor<8xf32> {
  return %x : tensor<8xf32>
}

// -----
// Marks that name no second chip leave a program for one.
// CHECK-NOT: ttcore.partition
// CHECK: @one_chip(%arg0: tensor<8xf32>, %arg1: tensor<8xf32>) -> tensor<8xf32>
func.func @one_chip(%x: tensor<8xf32> {mhlo.sharding = "{replicated}"}, %t: tuple<tensor<8xf32>>) -> tensor<8xf32> {
  %0 = stablehlo.custom_call @Sharding(%x) {mhlo.sharding = "{maximal device=0}"} : (tensor<8xf32>) -> tensor<8xf32>
  return %0 : tensor<8xf32>
}
