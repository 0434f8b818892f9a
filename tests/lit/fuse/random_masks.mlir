// RUN: ttc opt %s --ttir-fuse-layers | filecheck %s

!rows = tensor<4x1xui64>
!columns = tensor<1x8xui64>
!wide = tensor<4x8xui64>
!half = tensor<4x8xui32>

// CHECK-LABEL: @halves_of_a_count
// CHECK-NOT: 4x8xui64
// CHECK: return
func.func @halves_of_a_count(%a: !rows, %b: !columns) -> (!half, !half) {
  %sum = "ttir.add"(%a, %b) : (!rows, !columns) -> !wide
  %n = "ttir.full"() <{fill_value = 32}> : () -> tensor<1x1xui64>
  %top = "ttir.logical_right_shift"(%sum, %n) : (!wide, tensor<1x1xui64>) -> !wide
  %low = "ttir.typecast"(%sum) : (!wide) -> !half
  %high = "ttir.typecast"(%top) : (!wide) -> !half
  return %low, %high : !half, !half
}

// CHECK-LABEL: @another_shift
// CHECK: "ttir.add"{{.*}} -> tensor<4x8xui64>
func.func @another_shift(%a: !rows, %b: !columns) -> !half {
  %sum = "ttir.add"(%a, %b) : (!rows, !columns) -> !wide
  %n = "ttir.full"() <{fill_value = 31}> : () -> tensor<1x1xui64>
  %top = "ttir.logical_right_shift"(%sum, %n) : (!wide, tensor<1x1xui64>) -> !wide
  %high = "ttir.typecast"(%top) : (!wide) -> !half
  return %high : !half
}
