// RUN: ttc opt %s --ttnn-cluster | filecheck %s
// RUN: ttc opt %s --ttnn-cluster | ttc opt - --ttnn-verify | filecheck %s

#dram = #ttnn.ttnn_layout<tile, dram>
!t = tensor<64x64xf32, #dram>
!wide = tensor<64x128xf32, #dram>
!blocks = tensor<64x64x!ttcore.tile<32x32, bfp_bf8>, #dram>

// A slice of whole tiles is read in place.
// CHECK-LABEL: @chain
// CHECK-NEXT: %0:2 = "ttnn.generic_op"(%arg0, %arg1) <{kernel = @[[KERNEL:elementwise_[0-9a-f]+]]}>
// CHECK-NEXT: return
func.func @chain(%x: !wide, %y: !t) -> (!t, !t) {
  %0 = "ttnn.slice"(%x) <{slice_start = [0, 32], slice_end = [64, 96], slice_step = [1, 1]}> : (!wide) -> !t
  %1 = "ttnn.exp"(%0) : (!t) -> !t
  %2 = "ttnn.add"(%1, %y) : (!t, !t) -> !t
  return %1, %2 : !t, !t
}

// CHECK-LABEL: @slice_within_a_tile
// CHECK-NEXT: "ttnn.slice"
// CHECK-NEXT: "ttnn.generic_op"
func.func @slice_within_a_tile(%x: !wide) -> !t {
  %0 = "ttnn.slice"(%x) <{slice_start = [0, 16], slice_end = [64, 80], slice_step = [1, 1]}> : (!wide) -> !t
  %1 = "ttnn.exp"(%0) : (!t) -> !t
  %2 = "ttnn.neg"(%1) : (!t) -> !t
  return %2 : !t
}

// One kernel for the two would have to run both before and after the permute.
// CHECK-LABEL: @cycle
// CHECK-NEXT: "ttnn.exp"
// CHECK-NEXT: "ttnn.permute"
// CHECK-NEXT: "ttnn.add"
func.func @cycle(%x: !t) -> !t {
  %0 = "ttnn.exp"(%x) : (!t) -> !t
  %1 = "ttnn.permute"(%0) <{dims = [1, 0]}> : (!t) -> !t
  %2 = "ttnn.add"(%0, %1) : (!t, !t) -> !t
  return %2 : !t
}

// CHECK-LABEL: @block_floats
// CHECK-NEXT: "ttnn.exp"
// CHECK-NEXT: "ttnn.neg"
func.func @block_floats(%x: !blocks) -> !blocks {
  %0 = "ttnn.exp"(%x) : (!blocks) -> !blocks
  %1 = "ttnn.neg"(%0) : (!blocks) -> !blocks
  return %1 : !blocks
}

// CHECK: "ttkernel.kernel"() {{.*}}cores = 4{{.*}}formula = {{.*}}"exp_tile", [0]{{.*}}"add_binary_tile", [1, 2]{{.*}}sym_name = "[[KERNEL]]"
// CHECK: "ttkernel.source_tile"{{.*}}start = array<i64: 0, 32>
// CHECK: "ttkernel.exp_tile"
// CHECK: "ttkernel.add_binary_tile"
// CHECK: "ttkernel.noc_async_write_tile"
