// RUN: ttc opt %s --ttir-prepare-weights | filecheck %s

// CHECK-LABEL: @weight
// CHECK-NEXT: "ttcore.load_cached"(%arg1)
// CHECK: "ttir.typecast"
// CHECK-NEXT: "ttir.permute"
// CHECK-NEXT: "ttcore.yield"
// CHECK: "ttir.exp"(%arg0)
func.func @weight(%x: tensor<4x8xbf16>, %w: tensor<2x8xf32>) -> tensor<4x2xbf16> {
  %0 = "ttir.exp"(%x) : (tensor<4x8xbf16>) -> tensor<4x8xbf16>
  %1 = "ttir.typecast"(%w) : (tensor<2x8xf32>) -> tensor<2x8xbf16>
  %2 = "ttir.permute"(%1) <{permutation = array<i64: 1, 0>}> : (tensor<2x8xbf16>) -> tensor<8x2xbf16>
  %3 = "ttir.matmul"(%0, %2) : (tensor<4x8xbf16>, tensor<8x2xbf16>) -> tensor<4x2xbf16>
  return %3 : tensor<4x2xbf16>
}

// CHECK-LABEL: @updated
// CHECK-NOT: "ttcore.load_cached"
func.func @updated(%x: tensor<4x8xf32>, %w: tensor<2x8xf32>) -> (tensor<4x2xf32>, tensor<2x8xf32>) {
  %0 = "ttir.permute"(%w) <{permutation = array<i64: 1, 0>}> : (tensor<2x8xf32>) -> tensor<8x2xf32>
  %1 = "ttir.matmul"(%x, %0) : (tensor<4x8xf32>, tensor<8x2xf32>) -> tensor<4x2xf32>
  %2 = "ttir.neg"(%w) : (tensor<2x8xf32>) -> tensor<2x8xf32>
  return %1, %2 : tensor<4x2xf32>, tensor<2x8xf32>
}

// CHECK-LABEL: @product_of_arguments
// CHECK-NOT: "ttcore.load_cached"
// CHECK: return
func.func @product_of_arguments(%x: tensor<4x8xf32>, %a: tensor<8x3xf32>, %b: tensor<3x2xf32>) -> tensor<4x2xf32> {
  %0 = "ttir.matmul"(%a, %b) : (tensor<8x3xf32>, tensor<3x2xf32>) -> tensor<8x2xf32>
  %1 = "ttir.matmul"(%x, %0) : (tensor<4x8xf32>, tensor<8x2xf32>) -> tensor<4x2xf32>
  return %1 : tensor<4x2xf32>
}

// A parameter is a weight whatever it reaches; the unmarked argument beside it is none.
// CHECK-LABEL: @marked
// CHECK-NEXT: "ttcore.load_cached"(%arg1)
// CHECK: "ttir.cos"
// CHECK: "ttir.sin"(%arg0)
func.func @marked(%x: tensor<4x8xf32>, %angles: tensor<4x8xf32> {ttcore.parameter}) -> tensor<4x8xf32> {
  %0 = "ttir.cos"(%angles) : (tensor<4x8xf32>) -> tensor<4x8xf32>
  %1 = "ttir.sin"(%x) : (tensor<4x8xf32>) -> tensor<4x8xf32>
  %2 = "ttir.multiply"(%1, %0) : (tensor<4x8xf32>, tensor<4x8xf32>) -> tensor<4x8xf32>
  return %2 : tensor<4x8xf32>
}
