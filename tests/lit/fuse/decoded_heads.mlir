// RUN: ttc opt %s --ttir-to-ttnn --ttnn-fuse | filecheck %s

// CHECK-LABEL: @rows_of_32_users
// CHECK: "ttnn.transformer.scaled_dot_product_attention_decode"
// CHECK: "ttnn.experimental.nlp_concat_heads_decode"
func.func @rows_of_32_users(%q: tensor<32x4x1x64xbf16>, %k: tensor<32x4x32x64xbf16>) -> tensor<32x256xbf16> {
  %0 = "ttir.scaled_dot_product_attention"(%q, %k, %k) <{scale = 1.0 : f32, is_causal = false}> : (tensor<32x4x1x64xbf16>, tensor<32x4x32x64xbf16>, tensor<32x4x32x64xbf16>) -> tensor<32x4x1x64xbf16>
  %1 = "ttir.reshape"(%0) <{shape = [32, 256]}> : (tensor<32x4x1x64xbf16>) -> tensor<32x256xbf16>
  return %1 : tensor<32x256xbf16>
}

// CHECK-LABEL: @fewer_users
// CHECK: "ttnn.transformer.scaled_dot_product_attention_decode"
// CHECK-NOT: "ttnn.experimental.nlp_concat_heads_decode"
func.func @fewer_users(%q: tensor<8x4x1x64xbf16>, %k: tensor<8x4x32x64xbf16>) -> tensor<8x256xbf16> {
  %0 = "ttir.scaled_dot_product_attention"(%q, %k, %k) <{scale = 1.0 : f32, is_causal = false}> : (tensor<8x4x1x64xbf16>, tensor<8x4x32x64xbf16>, tensor<8x4x32x64xbf16>) -> tensor<8x4x1x64xbf16>
  %1 = "ttir.reshape"(%0) <{shape = [8, 256]}> : (tensor<8x4x1x64xbf16>) -> tensor<8x256xbf16>
  return %1 : tensor<8x256xbf16>
}

// CHECK-LABEL: @other_rows
// CHECK: "ttnn.transformer.scaled_dot_product_attention_decode"
// CHECK-NOT: "ttnn.experimental.nlp_concat_heads_decode"
func.func @other_rows(%q: tensor<32x4x1x64xbf16>, %k: tensor<32x4x32x64xbf16>) -> tensor<64x128xbf16> {
  %0 = "ttir.scaled_dot_product_attention"(%q, %k, %k) <{scale = 1.0 : f32, is_causal = false}> : (tensor<32x4x1x64xbf16>, tensor<32x4x32x64xbf16>, tensor<32x4x32x64xbf16>) -> tensor<32x4x1x64xbf16>
  %1 = "ttir.reshape"(%0) <{shape = [64, 128]}> : (tensor<32x4x1x64xbf16>) -> tensor<64x128xbf16>
  return %1 : tensor<64x128xbf16>
}
