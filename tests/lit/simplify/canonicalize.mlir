// RUN: ttc opt %s --ttir-canonicalize | filecheck %s

// CHECK-LABEL: @inverse_movement
// CHECK-NEXT: return %arg0
func.func @inverse_movement(%x: tensor<2x3x4xf32>) -> tensor<2x3x4xf32> {
  %0 = "ttir.permute"(%x) <{permutation = array<i64: 2, 0, 1>}> : (tensor<2x3x4xf32>) -> tensor<4x2x3xf32>
  %1 = "ttir.reshape"(%0) <{shape = [4, 6]}> : (tensor<4x2x3xf32>) -> tensor<4x6xf32>
  %2 = "ttir.permute"(%1) <{permutation = array<i64: 1, 0>}> : (tensor<4x6xf32>) -> tensor<6x4xf32>
  %3 = "ttir.reshape"(%2) <{shape = [2, 3, 4]}> : (tensor<6x4xf32>) -> tensor<2x3x4xf32>
  return %3 : tensor<2x3x4xf32>
}

// CHECK-LABEL: @not_inverse_movement
// CHECK: "ttir.permute"
func.func @not_inverse_movement(%x: tensor<4x6xf32>) -> tensor<4x6xf32> {
  %0 = "ttir.permute"(%x) <{permutation = array<i64: 1, 0>}> : (tensor<4x6xf32>) -> tensor<6x4xf32>
  %1 = "ttir.reshape"(%0) <{shape = [4, 6]}> : (tensor<6x4xf32>) -> tensor<4x6xf32>
  return %1 : tensor<4x6xf32>
}

// CHECK-LABEL: @broadcast_last
// CHECK-NEXT: "ttir.exp"(%arg0)
// CHECK-NEXT: "ttir.broadcast"
func.func @broadcast_last(%x: tensor<1x4xf32>) -> tensor<9x4xf32> {
  %0 = "ttir.broadcast"(%x) <{broadcast_dimensions = array<i64: 9, 1>}> : (tensor<1x4xf32>) -> tensor<9x4xf32>
  %1 = "ttir.exp"(%0) : (tensor<9x4xf32>) -> tensor<9x4xf32>
  return %1 : tensor<9x4xf32>
}

// CHECK-LABEL: @lossless_casts
// CHECK-NEXT: return %arg0
func.func @lossless_casts(%x: tensor<4xbf16>) -> tensor<4xbf16> {
  %0 = "ttir.typecast"(%x) : (tensor<4xbf16>) -> tensor<4xf32>
  %1 = "ttir.typecast"(%0) : (tensor<4xf32>) -> tensor<4xbf16>
  return %1 : tensor<4xbf16>
}

// CHECK-LABEL: @rounding_casts
// CHECK-NEXT: "ttir.typecast"
// CHECK-NEXT: "ttir.typecast"
func.func @rounding_casts(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "ttir.typecast"(%x) : (tensor<4xf32>) -> tensor<4xbf16>
  %1 = "ttir.typecast"(%0) : (tensor<4xbf16>) -> tensor<4xf32>
  return %1 : tensor<4xf32>
}

// Zero times infinity is NaN.
// CHECK-LABEL: @float_times_zero
// CHECK: "ttir.multiply"(%arg0, %0)
func.func @float_times_zero(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "ttir.full"() <{fill_value = 0.0}> : () -> tensor<1xf32>
  %1 = "ttir.multiply"(%0, %x) : (tensor<1xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %1 : tensor<4xf32>
}

// CHECK-LABEL: @counted
// CHECK: "ttcore.while"(%{{.*}}, %arg0) <{trip_count = 20
!i = tensor<i32>
!x = tensor<4xf32>
func.func @counted(%x: !x, %same: !x) -> !x {
  %zero = "ttir.full"() <{fill_value = 0}> : () -> !i
  %two = "ttir.full"() <{fill_value = 2}> : () -> !i
  %end = "ttir.full"() <{fill_value = 39}> : () -> !i
  %0:3 = "ttcore.while"(%zero, %x, %same) ({
  ^condition(%i: !i, %y: !x, %z: !x):
    %more = "ttir.lt"(%i, %end) : (!i, !i) -> tensor<i1>
    "ttcore.yield"(%more) : (tensor<i1>) -> ()
  }, {
  ^body(%i: !i, %y: !x, %z: !x):
    %next = "ttir.add"(%i, %two) : (!i, !i) -> !i
    %sum = "ttir.add"(%y, %z) : (!x, !x) -> !x
    "ttcore.yield"(%next, %sum, %z) : (!i, !x, !x) -> ()
  }) : (!i, !x, !x) -> (!i, !x, !x)
  return %0#1 : !x
}

// CHECK-LABEL: @arctangent
// CHECK: "ttir.atan"(%arg0)
// CHECK: "ttir.atan2"(%arg0
// CHECK: "ttir.atan2"({{.*}}%arg0)
func.func @arctangent(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) {
  %one = "ttir.full"() <{fill_value = 1.0}> : () -> tensor<1xf32>
  %minus = "ttir.full"() <{fill_value = -1.0}> : () -> tensor<1xf32>
  %0 = "ttir.atan2"(%x, %one) : (tensor<4xf32>, tensor<1xf32>) -> tensor<4xf32>
  %1 = "ttir.atan2"(%x, %minus) : (tensor<4xf32>, tensor<1xf32>) -> tensor<4xf32>
  %2 = "ttir.atan2"(%one, %x) : (tensor<1xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0, %1, %2 : tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
}
