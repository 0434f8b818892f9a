// RUN: ttc opt %s --ttir-fit-attention | filecheck %s

// CHECK-LABEL: @up_to_a_position
// CHECK: "ttir.scaled_dot_product_attention"{{.*}}array<i32: 1, 1, 1, 0, 1, 0>
func.func @up_to_a_position(%query: tensor<2x2x1x32xbf16>, %cache: tensor<2x2x64x32xbf16>, %at: tensor<2x1x1x1xi32>) -> tensor<2x2x1x32xbf16> {
  %0 = "ttir.arange"() <{arange_dimension = 3 : i64, start = 0 : i64, step = 1 : i64}> : () -> tensor<1x1x1x64xi32>
  %1 = "ttir.le"(%0, %at) : (tensor<1x1x1x64xi32>, tensor<2x1x1x1xi32>) -> tensor<2x1x1x64xi1>
  %2 = "ttir.full"() <{fill_value = 0.0 : f64}> : () -> tensor<1x1x1x1xbf16>
  %3 = "ttir.full"() <{fill_value = -1.0e30 : f64}> : () -> tensor<1x1x1x1xbf16>
  %4 = "ttir.where"(%1, %2, %3) : (tensor<2x1x1x64xi1>, tensor<1x1x1x1xbf16>, tensor<1x1x1x1xbf16>) -> tensor<2x1x1x64xbf16>
  %5 = "ttir.scaled_dot_product_attention"(%query, %cache, %cache, %4) <{scale = 0.25 : f64}> : (tensor<2x2x1x32xbf16>, tensor<2x2x64x32xbf16>, tensor<2x2x64x32xbf16>, tensor<2x1x1x64xbf16>) -> tensor<2x2x1x32xbf16>
  return %5 : tensor<2x2x1x32xbf16>
}

// CHECK-LABEL: @from_a_position
// CHECK: "ttir.scaled_dot_product_attention"{{.*}}array<i32: 1, 1, 1, 1, 0, 0>
func.func @from_a_position(%query: tensor<2x2x1x32xbf16>, %cache: tensor<2x2x64x32xbf16>, %at: tensor<2x1x1x1xi32>) -> tensor<2x2x1x32xbf16> {
  %0 = "ttir.arange"() <{arange_dimension = 3 : i64, start = 0 : i64, step = 1 : i64}> : () -> tensor<1x1x1x64xi32>
  %1 = "ttir.ge"(%0, %at) : (tensor<1x1x1x64xi32>, tensor<2x1x1x1xi32>) -> tensor<2x1x1x64xi1>
  %2 = "ttir.full"() <{fill_value = 0.0 : f64}> : () -> tensor<1x1x1x1xbf16>
  %3 = "ttir.full"() <{fill_value = -1.0e30 : f64}> : () -> tensor<1x1x1x1xbf16>
  %4 = "ttir.where"(%1, %2, %3) : (tensor<2x1x1x64xi1>, tensor<1x1x1x1xbf16>, tensor<1x1x1x1xbf16>) -> tensor<2x1x1x64xbf16>
  %5 = "ttir.scaled_dot_product_attention"(%query, %cache, %cache, %4) <{scale = 0.25 : f64}> : (tensor<2x2x1x32xbf16>, tensor<2x2x64x32xbf16>, tensor<2x2x64x32xbf16>, tensor<2x1x1x64xbf16>) -> tensor<2x2x1x32xbf16>
  return %5 : tensor<2x2x1x32xbf16>
}

// CHECK-LABEL: @a_bias_that_hides_nothing
// CHECK: "ttir.scaled_dot_product_attention"{{.*}}array<i32: 1, 1, 1, 1, 0, 0>
func.func @a_bias_that_hides_nothing(%query: tensor<2x2x1x32xbf16>, %cache: tensor<2x2x64x32xbf16>, %at: tensor<2x1x1x1xi32>) -> tensor<2x2x1x32xbf16> {
  %0 = "ttir.arange"() <{arange_dimension = 3 : i64, start = 0 : i64, step = 1 : i64}> : () -> tensor<1x1x1x64xi32>
  %1 = "ttir.le"(%0, %at) : (tensor<1x1x1x64xi32>, tensor<2x1x1x1xi32>) -> tensor<2x1x1x64xi1>
  %2 = "ttir.full"() <{fill_value = 0.0 : f64}> : () -> tensor<1x1x1x1xbf16>
  %3 = "ttir.full"() <{fill_value = -4.0 : f64}> : () -> tensor<1x1x1x1xbf16>
  %4 = "ttir.where"(%1, %2, %3) : (tensor<2x1x1x64xi1>, tensor<1x1x1x1xbf16>, tensor<1x1x1x1xbf16>) -> tensor<2x1x1x64xbf16>
  %5 = "ttir.scaled_dot_product_attention"(%query, %cache, %cache, %4) <{scale = 0.25 : f64}> : (tensor<2x2x1x32xbf16>, tensor<2x2x64x32xbf16>, tensor<2x2x64x32xbf16>, tensor<2x1x1x64xbf16>) -> tensor<2x2x1x32xbf16>
  return %5 : tensor<2x2x1x32xbf16>
}
