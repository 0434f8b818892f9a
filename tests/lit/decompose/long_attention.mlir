// RUN: ttc opt %s --ttir-split-long-attention | filecheck %s

// CHECK-LABEL: @long
// CHECK-COUNT-2: "ttir.scaled_dot_product_attention"{{.*}} -> tensor<1x1x65536x256xbf16>
// CHECK-NOT: ttir.concatenate_heads
func.func @long(%x: tensor<1x65536x2x256xbf16>) -> tensor<1x65536x512xbf16> {
  %0 = "ttir.permute"(%x) <{permutation = array<i64: 0, 2, 1, 3>}> : (tensor<1x65536x2x256xbf16>) -> tensor<1x2x65536x256xbf16>
  %1 = "ttir.scaled_dot_product_attention"(%0, %0, %0) <{scale = 0.25 : f64, is_causal = true}> : (tensor<1x2x65536x256xbf16>, tensor<1x2x65536x256xbf16>, tensor<1x2x65536x256xbf16>) -> tensor<1x2x65536x256xbf16>
  %2 = "ttir.concatenate_heads"(%1) : (tensor<1x2x65536x256xbf16>) -> tensor<1x65536x512xbf16>
  return %2 : tensor<1x65536x512xbf16>
}

// CHECK-LABEL: @fits_in_l1
// CHECK: "ttir.concatenate_heads"
func.func @fits_in_l1(%x: tensor<1x16384x2x64xbf16>) -> tensor<1x16384x128xbf16> {
  %0 = "ttir.permute"(%x) <{permutation = array<i64: 0, 2, 1, 3>}> : (tensor<1x16384x2x64xbf16>) -> tensor<1x2x16384x64xbf16>
  %1 = "ttir.scaled_dot_product_attention"(%0, %0, %0) <{scale = 0.25 : f64, is_causal = true}> : (tensor<1x2x16384x64xbf16>, tensor<1x2x16384x64xbf16>, tensor<1x2x16384x64xbf16>) -> tensor<1x2x16384x64xbf16>
  %2 = "ttir.concatenate_heads"(%1) : (tensor<1x2x16384x64xbf16>) -> tensor<1x16384x128xbf16>
  return %2 : tensor<1x16384x128xbf16>
}

// CHECK-LABEL: @heads_that_are_apart
// CHECK: "ttir.concatenate_heads"
func.func @heads_that_are_apart(%x: tensor<1x2x65536x256xbf16>) -> tensor<1x65536x512xbf16> {
  %1 = "ttir.scaled_dot_product_attention"(%x, %x, %x) <{scale = 0.25 : f64, is_causal = true}> : (tensor<1x2x65536x256xbf16>, tensor<1x2x65536x256xbf16>, tensor<1x2x65536x256xbf16>) -> tensor<1x2x65536x256xbf16>
  %2 = "ttir.concatenate_heads"(%1) : (tensor<1x2x65536x256xbf16>) -> tensor<1x65536x512xbf16>
  return %2 : tensor<1x65536x512xbf16>
}
