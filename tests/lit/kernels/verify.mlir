// RUN: ttc opt %s --ttnn-verify --split-input-file --verify-diagnostics | filecheck %s

// CHECK: "ttkernel.kernel"
// CHECK: "ttkernel.for"
// CHECK: "ttnn.generic_op"{{.*}}kernel = @copy
!i = tensor<i32>
#t = {shape = [32, 64], dtype = "float32"}
!d = tensor<32x64xf32, #ttnn.ttnn_layout<tile, dram>>
"ttkernel.kernel"() <{sym_name = "copy", grid_columns = 1, cores = 1, inputs = [#t], outputs = [#t],
                      buffers = [{dtype = "float32", tiles = 2, name = "tiles"}]}> ({
  "ttkernel.for"() <{start = 0, stop = 2, step = 1}> ({
  ^body(%i: !i):
    "ttkernel.cb_reserve_back"() <{buffer = 0, count = 1}> : () -> ()
    "ttkernel.noc_async_read_tile"(%i) <{tensor = 0, buffer = 0}> : (!i) -> ()
    "ttkernel.noc_async_read_barrier"() : () -> ()
    "ttkernel.cb_push_back"() <{buffer = 0, count = 1}> : () -> ()
    "ttkernel.end"() : () -> ()
  }) : () -> ()
  "ttkernel.end"() : () -> ()
}, {
  "ttkernel.end"() : () -> ()
}, {
  "ttkernel.for"() <{start = 0, stop = 2, step = 1}> ({
  ^body(%i: !i):
    "ttkernel.cb_wait_front"() <{buffer = 0, count = 1}> : () -> ()
    "ttkernel.noc_async_write_tile"(%i) <{tensor = 1, buffer = 0}> : (!i) -> ()
    "ttkernel.noc_async_write_barrier"() : () -> ()
    "ttkernel.cb_pop_front"() <{buffer = 0, count = 1}> : () -> ()
    "ttkernel.end"() : () -> ()
  }) : () -> ()
  "ttkernel.end"() : () -> ()
}) : () -> ()
func.func @main(%x: !d) -> !d {
  %0 = "ttnn.generic_op"(%x) <{kernel = @copy}> : (!d) -> !d
  return %0 : !d
}

// -----

// More pushes than pops.
!i = tensor<i32>
#t = {shape = [32, 64], dtype = "float32"}
!d = tensor<32x64xf32, #ttnn.ttnn_layout<tile, dram>>
// expected-error @+1 {{2 pushed, 1 popped}}
"ttkernel.kernel"() <{sym_name = "copy", grid_columns = 1, cores = 1, inputs = [#t], outputs = [#t],
                      buffers = [{dtype = "float32", tiles = 2, name = "tiles"}]}> ({
  "ttkernel.for"() <{start = 0, stop = 2, step = 1}> ({
  ^body(%i: !i):
    "ttkernel.cb_reserve_back"() <{buffer = 0, count = 1}> : () -> ()
    "ttkernel.noc_async_read_tile"(%i) <{tensor = 0, buffer = 0}> : (!i) -> ()
    "ttkernel.noc_async_read_barrier"() : () -> ()
    "ttkernel.cb_push_back"() <{buffer = 0, count = 1}> : () -> ()
    "ttkernel.end"() : () -> ()
  }) : () -> ()
  "ttkernel.end"() : () -> ()
}, {
  "ttkernel.end"() : () -> ()
}, {
  "ttkernel.for"() <{start = 0, stop = 1, step = 1}> ({
  ^body(%i: !i):
    "ttkernel.cb_wait_front"() <{buffer = 0, count = 1}> : () -> ()
    "ttkernel.noc_async_write_tile"(%i) <{tensor = 1, buffer = 0}> : (!i) -> ()
    "ttkernel.noc_async_write_barrier"() : () -> ()
    "ttkernel.cb_pop_front"() <{buffer = 0, count = 1}> : () -> ()
    "ttkernel.end"() : () -> ()
  }) : () -> ()
  "ttkernel.end"() : () -> ()
}) : () -> ()
func.func @main(%x: !d) -> !d {
  %0 = "ttnn.generic_op"(%x) <{kernel = @copy}> : (!d) -> !d
  return %0 : !d
}

// -----

// More pops than pushes.
!i = tensor<i32>
#t = {shape = [32, 64], dtype = "float32"}
!d = tensor<32x64xf32, #ttnn.ttnn_layout<tile, dram>>
"ttkernel.kernel"() <{sym_name = "copy", grid_columns = 1, cores = 1, inputs = [#t], outputs = [#t],
                      buffers = [{dtype = "float32", tiles = 2, name = "tiles"}]}> ({
  "ttkernel.end"() : () -> ()
}, {
  "ttkernel.end"() : () -> ()
}, {
  "ttkernel.for"() <{start = 0, stop = 2, step = 1}> ({
  ^body(%i: !i):
    // expected-error @+1 {{deadlock}}
    "ttkernel.cb_wait_front"() <{buffer = 0, count = 1}> : () -> ()
    "ttkernel.noc_async_write_tile"(%i) <{tensor = 1, buffer = 0}> : (!i) -> ()
    "ttkernel.noc_async_write_barrier"() : () -> ()
    "ttkernel.cb_pop_front"() <{buffer = 0, count = 1}> : () -> ()
    "ttkernel.end"() : () -> ()
  }) : () -> ()
  "ttkernel.end"() : () -> ()
}) : () -> ()
func.func @main(%x: !d) -> !d {
  %0 = "ttnn.generic_op"(%x) <{kernel = @copy}> : (!d) -> !d
  return %0 : !d
}

// -----

// A push before the read has landed.
!i = tensor<i32>
#t = {shape = [32, 64], dtype = "float32"}
!d = tensor<32x64xf32, #ttnn.ttnn_layout<tile, dram>>
"ttkernel.kernel"() <{sym_name = "copy", grid_columns = 1, cores = 1, inputs = [#t], outputs = [#t],
                      buffers = [{dtype = "float32", tiles = 2, name = "tiles"}]}> ({
  "ttkernel.for"() <{start = 0, stop = 2, step = 1}> ({
  ^body(%i: !i):
    "ttkernel.cb_reserve_back"() <{buffer = 0, count = 1}> : () -> ()
    "ttkernel.noc_async_read_tile"(%i) <{tensor = 0, buffer = 0}> : (!i) -> ()
    // expected-error @+1 {{needs a NoC barrier}}
    "ttkernel.cb_push_back"() <{buffer = 0, count = 1}> : () -> ()
    "ttkernel.end"() : () -> ()
  }) : () -> ()
  "ttkernel.end"() : () -> ()
}, {
  "ttkernel.end"() : () -> ()
}, {
  "ttkernel.for"() <{start = 0, stop = 2, step = 1}> ({
  ^body(%i: !i):
    "ttkernel.cb_wait_front"() <{buffer = 0, count = 1}> : () -> ()
    "ttkernel.noc_async_write_tile"(%i) <{tensor = 1, buffer = 0}> : (!i) -> ()
    "ttkernel.noc_async_write_barrier"() : () -> ()
    "ttkernel.cb_pop_front"() <{buffer = 0, count = 1}> : () -> ()
    "ttkernel.end"() : () -> ()
  }) : () -> ()
  "ttkernel.end"() : () -> ()
}) : () -> ()
func.func @main(%x: !d) -> !d {
  %0 = "ttnn.generic_op"(%x) <{kernel = @copy}> : (!d) -> !d
  return %0 : !d
}

// -----

// L1 is too small.
#t = {shape = [32, 64], dtype = "float32"}
!d = tensor<32x64xf32, #ttnn.ttnn_layout<tile, dram>>
// expected-error @+1 {{1,638,400 bytes of a core's L1}}
"ttkernel.kernel"() <{sym_name = "copy", grid_columns = 1, cores = 1, inputs = [#t], outputs = [#t],
                      buffers = [{dtype = "float32", tiles = 400, name = "tiles"}]}> ({
  "ttkernel.end"() : () -> ()
}, {
  "ttkernel.end"() : () -> ()
}, {
  "ttkernel.end"() : () -> ()
}) : () -> ()
func.func @main(%x: !d) -> !d {
  %0 = "ttnn.generic_op"(%x) <{kernel = @copy}> : (!d) -> !d
  return %0 : !d
}

// -----

// DST is too small.
#t = {shape = [32, 64], dtype = "float32"}
!d = tensor<32x64xf32, #ttnn.ttnn_layout<tile, dram>>
"ttkernel.kernel"() <{sym_name = "copy", grid_columns = 1, cores = 1, inputs = [#t], outputs = [#t],
                      buffers = [{dtype = "float32", tiles = 2, name = "tiles"}]}> ({
  "ttkernel.end"() : () -> ()
}, {
  // expected-error @+1 {{DST holds 8 tiles}}
  "ttkernel.fill_tile"() <{bits = 0, out = 8}> : () -> ()
  "ttkernel.end"() : () -> ()
}, {
  "ttkernel.end"() : () -> ()
}) : () -> ()
func.func @main(%x: !d) -> !d {
  %0 = "ttnn.generic_op"(%x) <{kernel = @copy}> : (!d) -> !d
  return %0 : !d
}

// -----

// DST is not acquired.
#t = {shape = [32, 64], dtype = "float32"}
!d = tensor<32x64xf32, #ttnn.ttnn_layout<tile, dram>>
"ttkernel.kernel"() <{sym_name = "copy", grid_columns = 1, cores = 1, inputs = [#t], outputs = [#t],
                      buffers = [{dtype = "float32", tiles = 2, name = "tiles"}]}> ({
  "ttkernel.end"() : () -> ()
}, {
  // expected-error @+1 {{must follow tile_regs_acquire}}
  "ttkernel.fill_tile"() <{bits = 0, out = 1}> : () -> ()
  "ttkernel.end"() : () -> ()
}, {
  "ttkernel.end"() : () -> ()
}) : () -> ()
func.func @main(%x: !d) -> !d {
  %0 = "ttnn.generic_op"(%x) <{kernel = @copy}> : (!d) -> !d
  return %0 : !d
}

// -----

// An op in the wrong thread.
#t = {shape = [32, 64], dtype = "float32"}
!d = tensor<32x64xf32, #ttnn.ttnn_layout<tile, dram>>
"ttkernel.kernel"() <{sym_name = "copy", grid_columns = 1, cores = 1, inputs = [#t], outputs = [#t],
                      buffers = [{dtype = "float32", tiles = 2, name = "tiles"}]}> ({
  "ttkernel.end"() : () -> ()
}, {
  // expected-error @+1 {{cannot run in the compute thread}}
  "ttkernel.noc_async_read_barrier"() : () -> ()
  "ttkernel.end"() : () -> ()
}, {
  "ttkernel.end"() : () -> ()
}) : () -> ()
func.func @main(%x: !d) -> !d {
  %0 = "ttnn.generic_op"(%x) <{kernel = @copy}> : (!d) -> !d
  return %0 : !d
}
