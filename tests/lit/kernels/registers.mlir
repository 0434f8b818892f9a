// RUN: ttc opt %s --ttkernel-assign-registers --split-input-file --verify-diagnostics | filecheck %s

// A result takes the place of a first operand that dies.
// CHECK-LABEL: sym_name = "reused"
#t = {shape = [32, 32], dtype = "float32"}
#b = {dtype = "float32", tiles = 2}
"ttkernel.kernel"() <{sym_name = "reused", grid_columns = 1, cores = 1, inputs = [], outputs = [#t], buffers = [#b]}> ({
  "ttkernel.end"() : () -> ()
}, {
  "ttkernel.fill_tile"() <{bits = 0, out = 10}> : () -> ()
  "ttkernel.fill_tile"() <{bits = 0, out = 20}> : () -> ()
  // CHECK: "ttkernel.exp_tile"{{.*}}a = 1 :{{.*}}out = 1 :
  "ttkernel.exp_tile"() <{a = 20, out = 30}> : () -> ()
  // CHECK: "ttkernel.add_binary_tile"{{.*}}a = 1 :{{.*}}b = 0 :{{.*}}out = 1 :
  "ttkernel.add_binary_tile"() <{a = 30, b = 10, out = 40}> : () -> ()
  "ttkernel.end"() : () -> ()
}, {
  "ttkernel.end"() : () -> ()
}) : () -> ()
func.func @main() -> tensor<32x32xf32> {
  %0 = "ttir.kernel_call"() <{kernel = @reused}> : () -> tensor<32x32xf32>
  return %0 : tensor<32x32xf32>
}

// -----

// One that is read again keeps its register.
// CHECK-LABEL: sym_name = "read_again"
#t = {shape = [32, 32], dtype = "float32"}
#b = {dtype = "float32", tiles = 2}
"ttkernel.kernel"() <{sym_name = "read_again", grid_columns = 1, cores = 1, inputs = [], outputs = [#t], buffers = [#b]}> ({
  "ttkernel.end"() : () -> ()
}, {
  "ttkernel.fill_tile"() <{bits = 0, out = 10}> : () -> ()
  // CHECK: "ttkernel.exp_tile"{{.*}}a = 0 :{{.*}}out = 1 :
  "ttkernel.exp_tile"() <{a = 10, out = 20}> : () -> ()
  // CHECK: "ttkernel.pack_tile"{{.*}}a = 0 :
  "ttkernel.pack_tile"() <{a = 10, buffer = 0}> : () -> ()
  "ttkernel.end"() : () -> ()
}, {
  "ttkernel.end"() : () -> ()
}) : () -> ()
func.func @main() -> tensor<32x32xf32> {
  %0 = "ttir.kernel_call"() <{kernel = @read_again}> : () -> tensor<32x32xf32>
  return %0 : tensor<32x32xf32>
}

// -----

// So does one that the loop's next turn reads, until the loop ends.
// CHECK-LABEL: sym_name = "next_turn"
#t = {shape = [32, 32], dtype = "float32"}
#b = {dtype = "float32", tiles = 2}
"ttkernel.kernel"() <{sym_name = "next_turn", grid_columns = 1, cores = 1, inputs = [], outputs = [#t], buffers = [#b]}> ({
  "ttkernel.end"() : () -> ()
}, {
  "ttkernel.fill_tile"() <{bits = 0, out = 10}> : () -> ()
  "ttkernel.for"() <{start = 0, stop = 4, step = 1}> ({
  ^body(%i: tensor<i32>):
    // CHECK: "ttkernel.exp_tile"{{.*}}a = 0 :{{.*}}out = 1 :
    "ttkernel.exp_tile"() <{a = 10, out = 20}> : () -> ()
    "ttkernel.end"() : () -> ()
  }) : () -> ()
  // CHECK: "ttkernel.fill_tile"{{.*}}out = 0 :
  "ttkernel.fill_tile"() <{bits = 0, out = 30}> : () -> ()
  "ttkernel.end"() : () -> ()
}, {
  "ttkernel.end"() : () -> ()
}) : () -> ()
func.func @main() -> tensor<32x32xf32> {
  %0 = "ttir.kernel_call"() <{kernel = @next_turn}> : () -> tensor<32x32xf32>
  return %0 : tensor<32x32xf32>
}

// -----

// One that each turn makes anew does not.
// CHECK-LABEL: sym_name = "same_turn"
#t = {shape = [32, 32], dtype = "float32"}
#b = {dtype = "float32", tiles = 2}
"ttkernel.kernel"() <{sym_name = "same_turn", grid_columns = 1, cores = 1, inputs = [], outputs = [#t], buffers = [#b]}> ({
  "ttkernel.end"() : () -> ()
}, {
  "ttkernel.for"() <{start = 0, stop = 4, step = 1}> ({
  ^body(%i: tensor<i32>):
    "ttkernel.fill_tile"() <{bits = 0, out = 10}> : () -> ()
    // CHECK: "ttkernel.exp_tile"{{.*}}a = 0 :{{.*}}out = 0 :
    "ttkernel.exp_tile"() <{a = 10, out = 20}> : () -> ()
    "ttkernel.end"() : () -> ()
  }) : () -> ()
  "ttkernel.end"() : () -> ()
}, {
  "ttkernel.end"() : () -> ()
}) : () -> ()
func.func @main() -> tensor<32x32xf32> {
  %0 = "ttir.kernel_call"() <{kernel = @same_turn}> : () -> tensor<32x32xf32>
  return %0 : tensor<32x32xf32>
}

// -----

// A total that is written again stays where it is.
// CHECK-LABEL: sym_name = "total"
#t = {shape = [32, 32], dtype = "float32"}
#b = {dtype = "float32", tiles = 2}
"ttkernel.kernel"() <{sym_name = "total", grid_columns = 1, cores = 1, inputs = [], outputs = [#t], buffers = [#b]}> ({
  "ttkernel.end"() : () -> ()
}, {
  "ttkernel.fill_tile"() <{bits = 0, out = 5}> : () -> ()
  "ttkernel.fill_tile"() <{bits = 0, out = 10}> : () -> ()
  "ttkernel.pack_tile"() <{a = 5, buffer = 0}> : () -> ()
  "ttkernel.for"() <{start = 0, stop = 4, step = 1}> ({
  ^body(%i: tensor<i32>):
    // CHECK: "ttkernel.fill_tile"{{.*}}out = 0 :
    "ttkernel.fill_tile"() <{bits = 0, out = 20}> : () -> ()
    // CHECK: "ttkernel.add_binary_tile"{{.*}}a = 0 :{{.*}}b = 1 :{{.*}}out = 1 :
    "ttkernel.add_binary_tile"() <{a = 20, b = 10, out = 10}> : () -> ()
    "ttkernel.end"() : () -> ()
  }) : () -> ()
  "ttkernel.end"() : () -> ()
}, {
  "ttkernel.end"() : () -> ()
}) : () -> ()
func.func @main() -> tensor<32x32xf32> {
  %0 = "ttir.kernel_call"() <{kernel = @total}> : () -> tensor<32x32xf32>
  return %0 : tensor<32x32xf32>
}

// -----

// Nine tiles at once.
#t = {shape = [32, 32], dtype = "float32"}
#b = {dtype = "float32", tiles = 2}
"ttkernel.kernel"() <{sym_name = "nine", grid_columns = 1, cores = 1, inputs = [], outputs = [#t], buffers = [#b]}> ({
  "ttkernel.end"() : () -> ()
}, {
  "ttkernel.fill_tile"() <{bits = 0, out = 0}> : () -> ()
  "ttkernel.fill_tile"() <{bits = 0, out = 1}> : () -> ()
  "ttkernel.fill_tile"() <{bits = 0, out = 2}> : () -> ()
  "ttkernel.fill_tile"() <{bits = 0, out = 3}> : () -> ()
  "ttkernel.fill_tile"() <{bits = 0, out = 4}> : () -> ()
  "ttkernel.fill_tile"() <{bits = 0, out = 5}> : () -> ()
  "ttkernel.fill_tile"() <{bits = 0, out = 6}> : () -> ()
  "ttkernel.fill_tile"() <{bits = 0, out = 7}> : () -> ()
  // expected-error @+1 {{more tiles at once than the 8}}
  "ttkernel.fill_tile"() <{bits = 0, out = 8}> : () -> ()
  "ttkernel.where_tile"() <{a = 0, b = 1, c = 2, out = 9}> : () -> ()
  "ttkernel.where_tile"() <{a = 3, b = 4, c = 5, out = 9}> : () -> ()
  "ttkernel.where_tile"() <{a = 6, b = 7, c = 8, out = 9}> : () -> ()
  "ttkernel.end"() : () -> ()
}, {
  "ttkernel.end"() : () -> ()
}) : () -> ()
func.func @main() -> tensor<32x32xf32> {
  %0 = "ttir.kernel_call"() <{kernel = @nine}> : () -> tensor<32x32xf32>
  return %0 : tensor<32x32xf32>
}

// -----

// A read of nothing.
#t = {shape = [32, 32], dtype = "float32"}
#b = {dtype = "float32", tiles = 2}
"ttkernel.kernel"() <{sym_name = "empty", grid_columns = 1, cores = 1, inputs = [], outputs = [#t], buffers = [#b]}> ({
  "ttkernel.end"() : () -> ()
}, {
  // expected-error @+1 {{reads a DST register that nothing has written}}
  "ttkernel.exp_tile"() <{a = 3, out = 4}> : () -> ()
  "ttkernel.end"() : () -> ()
}, {
  "ttkernel.end"() : () -> ()
}) : () -> ()
func.func @main() -> tensor<32x32xf32> {
  %0 = "ttir.kernel_call"() <{kernel = @empty}> : () -> tensor<32x32xf32>
  return %0 : tensor<32x32xf32>
}
