// RUN: ttc opt %s --ttkernel-make-threads | filecheck %s
// RUN: sed 's/stop = 4/stop = 3/' %s | not ttc opt - --ttkernel-make-threads 2>&1 | filecheck %s --check-prefix=SHORT

// Each turn of the parallel loop gets a core, and each buffer room for a second block.
// CHECK: buffers = [{dtype = "float32", tiles = 2 : i64}, {dtype = "float32", tiles = 2 : i64}{{.*}}, cores = 4
// CHECK: cb_reserve_back
// CHECK: noc_async_read_tile_at
// CHECK: noc_async_read_barrier
// CHECK-NEXT: cb_push_back
// CHECK: }, {
// CHECK: cb_wait_front
// CHECK: tile_regs_acquire
// CHECK: pack_tile_at
// CHECK: cb_push_back
// CHECK: }, {
// CHECK: cb_wait_front
// CHECK: noc_async_write_barrier
// CHECK-NEXT: cb_pop_front
// SHORT: error: {{.*}}tile 3
#t = {shape = [128, 32], dtype = "float32"}
#b = {dtype = "float32", tiles = 1}
"ttkernel.kernel"() <{sym_name = "copy", grid_columns = 1, cores = 1, inputs = [#t], outputs = [#t], buffers = [], work_buffers = [#b, #b]}> ({
  "ttkernel.end"() : () -> ()
}, {
  "ttkernel.end"() : () -> ()
}, {
  "ttkernel.end"() : () -> ()
}, {
  "ttkernel.parallel"() <{operandSegmentSizes = array<i32: 0, 0, 0>, start = 0, step = 1, stop = 4}> ({
  ^bb0(%tile: tensor<i32>):
    "ttkernel.each"() <{operandSegmentSizes = array<i32: 0, 0, 0>, start = 0, step = 1, stop = 1}> ({
    ^bb0(%at: tensor<i32>):
      "ttkernel.noc_async_read_tile_at"(%tile, %at) <{buffer = 0, operandSegmentSizes = array<i32: 1, 1>, tensor = 0}> : (tensor<i32>, tensor<i32>) -> ()
      "ttkernel.end"() : () -> ()
    }) : () -> ()
    "ttkernel.each"() <{operandSegmentSizes = array<i32: 0, 0, 0>, start = 0, step = 1, stop = 1}> ({
    ^bb0(%at: tensor<i32>):
      "ttkernel.copy_tile"(%at) <{buffer = 0, operandSegmentSizes = array<i32: 1>, out = 0}> : (tensor<i32>) -> ()
      "ttkernel.pack_tile_at"(%at) <{a = 0, buffer = 1, operandSegmentSizes = array<i32: 1>}> : (tensor<i32>) -> ()
      "ttkernel.end"() : () -> ()
    }) : () -> ()
    "ttkernel.each"() <{operandSegmentSizes = array<i32: 0, 0, 0>, start = 0, step = 1, stop = 1}> ({
    ^bb0(%at: tensor<i32>):
      "ttkernel.noc_async_write_tile_at"(%tile, %at) <{buffer = 1, operandSegmentSizes = array<i32: 1, 1>, tensor = 1}> : (tensor<i32>, tensor<i32>) -> ()
      "ttkernel.end"() : () -> ()
    }) : () -> ()
    "ttkernel.end"() : () -> ()
  }) : () -> ()
  "ttkernel.end"() : () -> ()
}) : () -> ()
func.func @main(%x: tensor<128x32xf32>) -> tensor<128x32xf32> {
  %0 = "ttir.kernel_call"(%x) <{kernel = @copy}> : (tensor<128x32xf32>) -> tensor<128x32xf32>
  return %0 : tensor<128x32xf32>
}
