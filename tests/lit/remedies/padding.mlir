// RUN: ttc opt %s --ttir-to-ttnn --ttnn-fill-padding | filecheck %s

// CHECK-LABEL: @ragged_rows
// CHECK: "ttnn.fill_implicit_tile_padding"
// CHECK-NEXT: "ttnn.softmax"
// CHECK-NEXT: "ttnn.softmax"
// CHECK-NEXT: "ttnn.min"
// CHECK-NEXT: "ttnn.fill_implicit_tile_padding"
// CHECK-NEXT: "ttnn.softmax"
func.func @ragged_rows(%x: tensor<4x8xbf16>) -> (tensor<4x8xbf16>, tensor<4x8xbf16>, tensor<4x1xbf16>, tensor<4x8xbf16>) {
  %0 = "ttir.softmax"(%x) <{dimension = 1 : si32}> : (tensor<4x8xbf16>) -> tensor<4x8xbf16>
  %1 = "ttir.softmax"(%x) <{dimension = 0 : si32}> : (tensor<4x8xbf16>) -> tensor<4x8xbf16>
  %2 = "ttir.min"(%x) <{dim_arg = [1 : i32], keep_dim = true}> : (tensor<4x8xbf16>) -> tensor<4x1xbf16>
  %3 = "ttir.softmax"(%x) <{dimension = 1 : si32, numericStable = true}> : (tensor<4x8xbf16>) -> tensor<4x8xbf16>
  return %0, %1, %2, %3 : tensor<4x8xbf16>, tensor<4x8xbf16>, tensor<4x1xbf16>, tensor<4x8xbf16>
}

// CHECK-LABEL: @whole_rows
// CHECK-NOT: fill_implicit_tile_padding
func.func @whole_rows(%x: tensor<4x32xbf16>) -> tensor<4x32xbf16> {
  %0 = "ttir.softmax"(%x) <{dimension = 1 : si32}> : (tensor<4x32xbf16>) -> tensor<4x32xbf16>
  return %0 : tensor<4x32xbf16>
}
