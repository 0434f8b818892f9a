// RUN: ttc opt %s --ttir-to-ttnn --ttnn-configure --ttnn-place --ttnn-align-reads | filecheck %s

// CHECK-LABEL: @l1_before_dram
// CHECK: "ttnn.to_memory_config"
// CHECK-NEXT: "ttnn.concat"
func.func @l1_before_dram(%a: tensor<301x5xi32>, %b: tensor<215x5xi32>) -> tensor<516x5xi32> {
  %0 = "ttir.add"(%a, %a) : (tensor<301x5xi32>, tensor<301x5xi32>) -> tensor<301x5xi32>
  %1 = "ttir.concat"(%0, %b) <{dim = 0 : si32}> : (tensor<301x5xi32>, tensor<215x5xi32>) -> tensor<516x5xi32>
  return %1 : tensor<516x5xi32>
}

// CHECK-LABEL: @dram_before_l1
// CHECK-NOT: to_memory_config
func.func @dram_before_l1(%a: tensor<301x5xi32>, %b: tensor<215x5xi32>) -> tensor<516x5xi32> {
  %0 = "ttir.add"(%a, %a) : (tensor<301x5xi32>, tensor<301x5xi32>) -> tensor<301x5xi32>
  %1 = "ttir.concat"(%b, %0) <{dim = 0 : si32}> : (tensor<215x5xi32>, tensor<301x5xi32>) -> tensor<516x5xi32>
  return %1 : tensor<516x5xi32>
}

// CHECK-LABEL: @whole_tiles
// CHECK-NOT: to_memory_config
func.func @whole_tiles(%a: tensor<320x5xi32>, %b: tensor<224x5xi32>) -> tensor<544x5xi32> {
  %0 = "ttir.add"(%a, %a) : (tensor<320x5xi32>, tensor<320x5xi32>) -> tensor<320x5xi32>
  %1 = "ttir.concat"(%0, %b) <{dim = 0 : si32}> : (tensor<320x5xi32>, tensor<224x5xi32>) -> tensor<544x5xi32>
  return %1 : tensor<544x5xi32>
}
