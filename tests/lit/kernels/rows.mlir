// RUN: ttc opt %s --ttnn-cluster | ttc opt - --ttnn-verify | filecheck %s

#dram = #ttnn.ttnn_layout<tile, dram>
!t = tensor<64x40xf32, #dram>
!column = tensor<64x1xf32, #dram>
!row = tensor<1x40xf32, #dram>
!integers = tensor<64x40xi32, #dram>
!totals = tensor<64x1xi32, #dram>

// CHECK-LABEL: @along_rows
// CHECK-NEXT: "ttnn.generic_op"(%arg0) <{kernel = @rowwise_
// CHECK-NEXT: return
func.func @along_rows(%x: !t) -> (!t, !column) {
  %xx = "ttnn.multiply"(%x, %x) : (!t, !t) -> !t
  %s = "ttnn.sum"(%xx) <{dim = [1]}> : (!t) -> !column
  %y = "ttnn.subtract"(%x, %s) : (!t, !column) -> !t
  return %y, %s : !t, !column
}

// CHECK-LABEL: @down_columns
// CHECK: "ttnn.sum"
func.func @down_columns(%x: !t) -> !t {
  %xx = "ttnn.multiply"(%x, %x) : (!t, !t) -> !t
  %s = "ttnn.sum"(%xx) <{dim = [0]}> : (!t) -> !row
  %y = "ttnn.subtract"(%x, %s) : (!t, !row) -> !t
  return %y : !t
}

// CHECK-LABEL: @integers
// CHECK: "ttnn.sum"
func.func @integers(%x: !integers) -> !integers {
  %xx = "ttnn.multiply"(%x, %x) : (!integers, !integers) -> !integers
  %s = "ttnn.sum"(%xx) <{dim = [1]}> : (!integers) -> !totals
  %y = "ttnn.subtract"(%x, %s) : (!integers, !totals) -> !integers
  return %y : !integers
}

// CHECK-LABEL: @a_sum_alone
// CHECK-NEXT: "ttnn.sum"
func.func @a_sum_alone(%x: !t) -> !column {
  %s = "ttnn.sum"(%x) <{dim = [1]}> : (!t) -> !column
  return %s : !column
}
