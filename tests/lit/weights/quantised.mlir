// RUN: ttc opt %s --ttir-choose-weight-formats | filecheck %s

// CHECK-LABEL: @a_scale_for_each_column
// CHECK: %[[PRODUCT:.*]] = "ttir.matmul"{{.*}}precision = "exact"{{.*}}weight_format = "bfloat4_b"
// CHECK: "ttir.multiply"(%[[PRODUCT]],
func.func @a_scale_for_each_column(%x: tensor<32x32xbf16>, %q: tensor<32x32xi2>, %s: tensor<1x32xbf16>) -> tensor<32x32xbf16> {
  %0 = "ttir.typecast"(%q) : (tensor<32x32xi2>) -> tensor<32x32xbf16>
  %1 = "ttir.multiply"(%0, %s) : (tensor<32x32xbf16>, tensor<1x32xbf16>) -> tensor<32x32xbf16>
  %y = "ttir.matmul"(%x, %1) : (tensor<32x32xbf16>, tensor<32x32xbf16>) -> tensor<32x32xbf16>
  return %y : tensor<32x32xbf16>
}

// CHECK-LABEL: @an_offset
// CHECK-NOT: weight_format
func.func @an_offset(%x: tensor<32x32xbf16>, %q: tensor<32x32xi2>, %s: tensor<1x32xbf16>) -> tensor<32x32xbf16> {
  %0 = "ttir.typecast"(%q) : (tensor<32x32xi2>) -> tensor<32x32xbf16>
  %1 = "ttir.add"(%0, %s) : (tensor<32x32xbf16>, tensor<1x32xbf16>) -> tensor<32x32xbf16>
  %y = "ttir.matmul"(%x, %1) : (tensor<32x32xbf16>, tensor<32x32xbf16>) -> tensor<32x32xbf16>
  return %y : tensor<32x32xbf16>
}

// CHECK-LABEL: @levels_that_divide
// CHECK-NOT: weight_format
func.func @levels_that_divide(%x: tensor<32x32xbf16>, %q: tensor<32x32xi2>, %s: tensor<1x32xbf16>) -> tensor<32x32xbf16> {
  %0 = "ttir.typecast"(%q) : (tensor<32x32xi2>) -> tensor<32x32xbf16>
  %1 = "ttir.div"(%s, %0) : (tensor<1x32xbf16>, tensor<32x32xbf16>) -> tensor<32x32xbf16>
  %y = "ttir.matmul"(%x, %1) : (tensor<32x32xbf16>, tensor<32x32xbf16>) -> tensor<32x32xbf16>
  return %y : tensor<32x32xbf16>
}

// CHECK-LABEL: @levels_that_are_no_weight
// CHECK-NOT: weight_format
func.func @levels_that_are_no_weight(%q: tensor<32x32xi2>) -> tensor<32x32xbf16> {
  %0 = "ttir.typecast"(%q) : (tensor<32x32xi2>) -> tensor<32x32xbf16>
  %y = "ttir.matmul"(%0, %0) : (tensor<32x32xbf16>, tensor<32x32xbf16>) -> tensor<32x32xbf16>
  return %y : tensor<32x32xbf16>
}
