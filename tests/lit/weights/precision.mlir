// RUN: ttc opt %s --option precision=fast --ttir-choose-weight-formats | filecheck %s

// CHECK-LABEL: @gated
// CHECK: weight_format = "bfloat4_b"
// CHECK: weight_format = "bfloat4_b"
// CHECK: weight_format = "bfloat8_b"
func.func @gated(%x: tensor<32x32xbf16>, %g: tensor<32x32xbf16>, %u: tensor<32x32xbf16>, %d: tensor<32x32xbf16>) -> tensor<32x32xbf16> {
  %0 = "ttir.matmul"(%x, %g) : (tensor<32x32xbf16>, tensor<32x32xbf16>) -> tensor<32x32xbf16>
  %1 = "ttir.silu"(%0) : (tensor<32x32xbf16>) -> tensor<32x32xbf16>
  %2 = "ttir.matmul"(%x, %u) : (tensor<32x32xbf16>, tensor<32x32xbf16>) -> tensor<32x32xbf16>
  %3 = "ttir.multiply"(%1, %2) : (tensor<32x32xbf16>, tensor<32x32xbf16>) -> tensor<32x32xbf16>
  %y = "ttir.matmul"(%3, %d) : (tensor<32x32xbf16>, tensor<32x32xbf16>) -> tensor<32x32xbf16>
  return %y : tensor<32x32xbf16>
}

// CHECK-LABEL: @after_causal_attention
// CHECK: weight_format = "bfloat4_b"
// CHECK: weight_format = "bfloat4_b"
// CHECK: weight_format = "bfloat8_b"
func.func @after_causal_attention(%x: tensor<32x32xbf16>, %g: tensor<32x32xbf16>, %u: tensor<32x32xbf16>, %d: tensor<32x32xbf16>, %h: tensor<1x1x32x32xbf16>) -> tensor<32x32xbf16> {
  %a = "ttir.scaled_dot_product_attention"(%h, %h, %h) <{scale = 1.0 : f32, is_causal = true}> : (tensor<1x1x32x32xbf16>, tensor<1x1x32x32xbf16>, tensor<1x1x32x32xbf16>) -> tensor<1x1x32x32xbf16>
  %r = "ttir.reshape"(%a) <{shape = [32, 32]}> : (tensor<1x1x32x32xbf16>) -> tensor<32x32xbf16>
  %0 = "ttir.matmul"(%r, %g) : (tensor<32x32xbf16>, tensor<32x32xbf16>) -> tensor<32x32xbf16>
  %1 = "ttir.silu"(%0) : (tensor<32x32xbf16>) -> tensor<32x32xbf16>
  %2 = "ttir.matmul"(%r, %u) : (tensor<32x32xbf16>, tensor<32x32xbf16>) -> tensor<32x32xbf16>
  %3 = "ttir.multiply"(%1, %2) : (tensor<32x32xbf16>, tensor<32x32xbf16>) -> tensor<32x32xbf16>
  %y = "ttir.matmul"(%3, %d) : (tensor<32x32xbf16>, tensor<32x32xbf16>) -> tensor<32x32xbf16>
  return %y : tensor<32x32xbf16>
}

// CHECK-LABEL: @in_an_encoder
// CHECK: weight_format = "bfloat8_b"
// CHECK: weight_format = "bfloat8_b"
// CHECK: weight_format = "bfloat8_b"
func.func @in_an_encoder(%x: tensor<32x32xbf16>, %g: tensor<32x32xbf16>, %u: tensor<32x32xbf16>, %d: tensor<32x32xbf16>, %h: tensor<1x1x32x32xbf16>) -> tensor<32x32xbf16> {
  %a = "ttir.scaled_dot_product_attention"(%h, %h, %h) <{scale = 1.0 : f32, is_causal = false}> : (tensor<1x1x32x32xbf16>, tensor<1x1x32x32xbf16>, tensor<1x1x32x32xbf16>) -> tensor<1x1x32x32xbf16>
  %r = "ttir.reshape"(%a) <{shape = [32, 32]}> : (tensor<1x1x32x32xbf16>) -> tensor<32x32xbf16>
  %0 = "ttir.matmul"(%r, %g) : (tensor<32x32xbf16>, tensor<32x32xbf16>) -> tensor<32x32xbf16>
  %1 = "ttir.silu"(%0) : (tensor<32x32xbf16>) -> tensor<32x32xbf16>
  %2 = "ttir.matmul"(%r, %u) : (tensor<32x32xbf16>, tensor<32x32xbf16>) -> tensor<32x32xbf16>
  %3 = "ttir.multiply"(%1, %2) : (tensor<32x32xbf16>, tensor<32x32xbf16>) -> tensor<32x32xbf16>
  %y = "ttir.matmul"(%3, %d) : (tensor<32x32xbf16>, tensor<32x32xbf16>) -> tensor<32x32xbf16>
  return %y : tensor<32x32xbf16>
}

// CHECK-LABEL: @another_activation
// CHECK: weight_format = "bfloat8_b"
// CHECK: weight_format = "bfloat8_b"
// CHECK: weight_format = "bfloat8_b"
func.func @another_activation(%x: tensor<32x32xbf16>, %g: tensor<32x32xbf16>, %u: tensor<32x32xbf16>, %d: tensor<32x32xbf16>) -> tensor<32x32xbf16> {
  %0 = "ttir.matmul"(%x, %g) : (tensor<32x32xbf16>, tensor<32x32xbf16>) -> tensor<32x32xbf16>
  %1 = "ttir.tanh"(%0) : (tensor<32x32xbf16>) -> tensor<32x32xbf16>
  %2 = "ttir.matmul"(%x, %u) : (tensor<32x32xbf16>, tensor<32x32xbf16>) -> tensor<32x32xbf16>
  %3 = "ttir.multiply"(%1, %2) : (tensor<32x32xbf16>, tensor<32x32xbf16>) -> tensor<32x32xbf16>
  %y = "ttir.matmul"(%3, %d) : (tensor<32x32xbf16>, tensor<32x32xbf16>) -> tensor<32x32xbf16>
  return %y : tensor<32x32xbf16>
}

// CHECK-LABEL: @another_input
// CHECK: weight_format = "bfloat8_b"
// CHECK: weight_format = "bfloat8_b"
// CHECK: weight_format = "bfloat8_b"
func.func @another_input(%x: tensor<32x32xbf16>, %g: tensor<32x32xbf16>, %u: tensor<32x32xbf16>, %d: tensor<32x32xbf16>, %z: tensor<32x32xbf16>) -> tensor<32x32xbf16> {
  %0 = "ttir.matmul"(%x, %g) : (tensor<32x32xbf16>, tensor<32x32xbf16>) -> tensor<32x32xbf16>
  %1 = "ttir.silu"(%0) : (tensor<32x32xbf16>) -> tensor<32x32xbf16>
  %2 = "ttir.matmul"(%z, %u) : (tensor<32x32xbf16>, tensor<32x32xbf16>) -> tensor<32x32xbf16>
  %3 = "ttir.multiply"(%1, %2) : (tensor<32x32xbf16>, tensor<32x32xbf16>) -> tensor<32x32xbf16>
  %y = "ttir.matmul"(%3, %d) : (tensor<32x32xbf16>, tensor<32x32xbf16>) -> tensor<32x32xbf16>
  return %y : tensor<32x32xbf16>
}

// CHECK-LABEL: @no_weight
// CHECK-NOT: weight_format
func.func @no_weight(%x: tensor<32x32xbf16>, %g: tensor<32x32xbf16>, %u: tensor<32x32xbf16>, %d: tensor<32x32xbf16>) -> tensor<32x32xbf16> {
  %y = "ttir.matmul"(%x, %x) : (tensor<32x32xbf16>, tensor<32x32xbf16>) -> tensor<32x32xbf16>
  return %y : tensor<32x32xbf16>
}
