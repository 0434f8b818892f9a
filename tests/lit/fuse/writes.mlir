// RUN: ttc opt %s --ttir-find-writes | filecheck %s

// CHECK-LABEL: @one_row
// CHECK: "ttir.update_window"
func.func @one_row(%cache: tensor<2x2x64x32xbf16>, %row: tensor<2x2x1x32xbf16>, %at: tensor<2x1x1x1xi32>) -> tensor<2x2x64x32xbf16> {
  %0 = "ttir.arange"() <{arange_dimension = 2 : i64, start = 0 : i64, step = 1 : i64}> : () -> tensor<1x1x64x1xi32>
  %1 = "ttir.eq"(%0, %at) : (tensor<1x1x64x1xi32>, tensor<2x1x1x1xi32>) -> tensor<2x1x64x1xi1>
  %2 = "ttir.where"(%1, %row, %cache) : (tensor<2x1x64x1xi1>, tensor<2x2x1x32xbf16>, tensor<2x2x64x32xbf16>) -> tensor<2x2x64x32xbf16>
  return %2 : tensor<2x2x64x32xbf16>
}

// CHECK-LABEL: @all_rows_up_to_one
// CHECK-NOT: "ttir.update_window"
func.func @all_rows_up_to_one(%cache: tensor<2x2x64x32xbf16>, %row: tensor<2x2x1x32xbf16>, %at: tensor<2x1x1x1xi32>) -> tensor<2x2x64x32xbf16> {
  %0 = "ttir.arange"() <{arange_dimension = 2 : i64, start = 0 : i64, step = 1 : i64}> : () -> tensor<1x1x64x1xi32>
  %1 = "ttir.le"(%0, %at) : (tensor<1x1x64x1xi32>, tensor<2x1x1x1xi32>) -> tensor<2x1x64x1xi1>
  %2 = "ttir.where"(%1, %row, %cache) : (tensor<2x1x64x1xi1>, tensor<2x2x1x32xbf16>, tensor<2x2x64x32xbf16>) -> tensor<2x2x64x32xbf16>
  return %2 : tensor<2x2x64x32xbf16>
}

// CHECK-LABEL: @all_other_rows
// CHECK-NOT: "ttir.update_window"
func.func @all_other_rows(%cache: tensor<2x2x64x32xbf16>, %row: tensor<2x2x1x32xbf16>, %at: tensor<2x1x1x1xi32>) -> tensor<2x2x64x32xbf16> {
  %0 = "ttir.arange"() <{arange_dimension = 2 : i64, start = 0 : i64, step = 1 : i64}> : () -> tensor<1x1x64x1xi32>
  %1 = "ttir.ne"(%0, %at) : (tensor<1x1x64x1xi32>, tensor<2x1x1x1xi32>) -> tensor<2x1x64x1xi1>
  %2 = "ttir.where"(%1, %row, %cache) : (tensor<2x1x64x1xi1>, tensor<2x2x1x32xbf16>, tensor<2x2x64x32xbf16>) -> tensor<2x2x64x32xbf16>
  return %2 : tensor<2x2x64x32xbf16>
}
