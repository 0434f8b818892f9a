// RUN: ttc opt %s --ttir-to-ttnn --ttnn-fuse | filecheck %s

// CHECK-LABEL: @gate
// CHECK-NOT: "ttnn.silu"
// CHECK: "ttnn.multiply"{{.*}}input_tensor_a_activations = ["silu"]
func.func @gate(%a: tensor<4x8xbf16>, %b: tensor<4x8xbf16>) -> tensor<4x8xbf16> {
  %0 = "ttir.silu"(%a) : (tensor<4x8xbf16>) -> tensor<4x8xbf16>
  %1 = "ttir.multiply"(%b, %0) : (tensor<4x8xbf16>, tensor<4x8xbf16>) -> tensor<4x8xbf16>
  return %1 : tensor<4x8xbf16>
}

// CHECK-LABEL: @sum_needed_plain
// CHECK: "ttnn.relu"
func.func @sum_needed_plain(%a: tensor<4x8xbf16>, %b: tensor<4x8xbf16>) -> (tensor<4x8xbf16>, tensor<4x8xbf16>) {
  %0 = "ttir.add"(%a, %b) : (tensor<4x8xbf16>, tensor<4x8xbf16>) -> tensor<4x8xbf16>
  %1 = "ttir.relu"(%0) : (tensor<4x8xbf16>) -> tensor<4x8xbf16>
  return %0, %1 : tensor<4x8xbf16>, tensor<4x8xbf16>
}

!rows = tensor<4x8xbf16>

// CHECK-LABEL: @relu6
// CHECK: "ttnn.linear"{{.*}}activation = "relu6"
// CHECK-NOT: "ttnn.minimum"
func.func @relu6(%a: !rows, %b: tensor<8x8xbf16>, %bias: tensor<8xbf16>) -> !rows {
  %0 = "ttir.linear"(%a, %b, %bias) <{activation = "relu"}> : (!rows, tensor<8x8xbf16>, tensor<8xbf16>) -> !rows
  %six = "ttir.full"() <{fill_value = 6.0}> : () -> tensor<1x1xbf16>
  %1 = "ttir.minimum"(%0, %six) : (!rows, tensor<1x1xbf16>) -> !rows
  return %1 : !rows
}

// CHECK-LABEL: @six_without_relu
// CHECK-NOT: relu6
// CHECK: "ttnn.minimum"
func.func @six_without_relu(%a: !rows, %b: tensor<8x8xbf16>, %bias: tensor<8xbf16>) -> !rows {
  %0 = "ttir.linear"(%a, %b, %bias) : (!rows, tensor<8x8xbf16>, tensor<8xbf16>) -> !rows
  %six = "ttir.full"() <{fill_value = 6.0}> : () -> tensor<1x1xbf16>
  %1 = "ttir.minimum"(%0, %six) : (!rows, tensor<1x1xbf16>) -> !rows
  return %1 : !rows
}

// CHECK-LABEL: @relu5
// CHECK-NOT: relu6
// CHECK: "ttnn.minimum"
func.func @relu5(%a: !rows, %b: tensor<8x8xbf16>, %bias: tensor<8xbf16>) -> !rows {
  %0 = "ttir.linear"(%a, %b, %bias) <{activation = "relu"}> : (!rows, tensor<8x8xbf16>, tensor<8xbf16>) -> !rows
  %five = "ttir.full"() <{fill_value = 5.0}> : () -> tensor<1x1xbf16>
  %1 = "ttir.minimum"(%0, %five) : (!rows, tensor<1x1xbf16>) -> !rows
  return %1 : !rows
}
