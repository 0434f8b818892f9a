// RUN: ttc opt %s --ttir-hide-keys | filecheck %s

// CHECK-LABEL: @causal
// CHECK: %[[SMALL:.*]] = "ttir.multiply"(%arg0,
// CHECK-NEXT: "ttir.scaled_dot_product_attention"(%[[SMALL]], %arg1, %arg1)
// CHECK-NEXT: return
func.func @causal(%q: tensor<1x2x32x32xbf16>, %k: tensor<1x2x32x32xbf16>) -> tensor<1x2x32x32xbf16> {
  %0 = "ttir.scaled_dot_product_attention"(%q, %k, %k) <{scale = 1.0, is_causal = true}> : (tensor<1x2x32x32xbf16>, tensor<1x2x32x32xbf16>, tensor<1x2x32x32xbf16>) -> tensor<1x2x32x32xbf16>
  return %0 : tensor<1x2x32x32xbf16>
}

// CHECK-LABEL: @mask_of_keys
// CHECK: %[[KEYS:.*]] = "ttir.where"
// CHECK-NEXT: "ttir.scaled_dot_product_attention"(%arg0, %[[KEYS]], %arg1, %arg2)
// CHECK-NEXT: return
func.func @mask_of_keys(%q: tensor<1x2x32x32xbf16>, %k: tensor<1x2x32x32xbf16>, %m: tensor<1x1x1x32xbf16>) -> tensor<1x2x32x32xbf16> {
  %0 = "ttir.scaled_dot_product_attention"(%q, %k, %k, %m) <{scale = 1.0, replaces_scores = true}> : (tensor<1x2x32x32xbf16>, tensor<1x2x32x32xbf16>, tensor<1x2x32x32xbf16>, tensor<1x1x1x32xbf16>) -> tensor<1x2x32x32xbf16>
  return %0 : tensor<1x2x32x32xbf16>
}

// CHECK-LABEL: @any_mask
// CHECK: "ttir.scaled_dot_product_attention"
// CHECK: "ttir.matmul"
// CHECK: "ttir.where"
func.func @any_mask(%q: tensor<1x2x32x32xbf16>, %k: tensor<1x2x32x32xbf16>, %m: tensor<1x1x32x32xbf16>) -> tensor<1x2x32x32xbf16> {
  %0 = "ttir.scaled_dot_product_attention"(%q, %k, %k, %m) <{scale = 1.0, replaces_scores = true}> : (tensor<1x2x32x32xbf16>, tensor<1x2x32x32xbf16>, tensor<1x2x32x32xbf16>, tensor<1x1x32x32xbf16>) -> tensor<1x2x32x32xbf16>
  return %0 : tensor<1x2x32x32xbf16>
}

// CHECK-LABEL: @mask_that_is_added
// CHECK-NEXT: "ttir.scaled_dot_product_attention"(%arg0, %arg1, %arg1, %arg2)
// CHECK-NEXT: return
func.func @mask_that_is_added(%q: tensor<1x2x32x32xbf16>, %k: tensor<1x2x32x32xbf16>, %m: tensor<1x1x32x32xbf16>) -> tensor<1x2x32x32xbf16> {
  %0 = "ttir.scaled_dot_product_attention"(%q, %k, %k, %m) <{scale = 1.0}> : (tensor<1x2x32x32xbf16>, tensor<1x2x32x32xbf16>, tensor<1x2x32x32xbf16>, tensor<1x1x32x32xbf16>) -> tensor<1x2x32x32xbf16>
  return %0 : tensor<1x2x32x32xbf16>
}
