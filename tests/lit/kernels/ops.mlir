// RUN: ttc opt %s --split-input-file --verify-diagnostics

#t = {shape = [32, 32], dtype = "float32"}
#b = {dtype = "float32", tiles = 2}
"ttkernel.kernel"() <{sym_name = "k", grid_columns = 1, cores = 1, inputs = [], outputs = [#t], buffers = [#b]}> ({
  "ttkernel.end"() : () -> ()
}, {
  // expected-error @+1 {{unknown op 'ttkernel.system'}}
  "ttkernel.system"() <{a = 0}> : () -> ()
  "ttkernel.end"() : () -> ()
}, {
  "ttkernel.end"() : () -> ()
}) : () -> ()

// -----

#t = {shape = [32, 32], dtype = "float32"}
#b = {dtype = "float32", tiles = 2}
"ttkernel.kernel"() <{sym_name = "k", grid_columns = 1, cores = 1, inputs = [], outputs = [#t], buffers = [#b]}> ({
  "ttkernel.end"() : () -> ()
}, {
  // expected-error @+1 {{needs 'out'}}
  "ttkernel.exp_tile"() <{a = 0}> : () -> ()
  "ttkernel.end"() : () -> ()
}, {
  "ttkernel.end"() : () -> ()
}) : () -> ()

// -----

#t = {shape = [32, 32], dtype = "float32"}
#b = {dtype = "float32", tiles = 2}
"ttkernel.kernel"() <{sym_name = "k", grid_columns = 1, cores = 1, inputs = [], outputs = [#t], buffers = [#b]}> ({
  "ttkernel.end"() : () -> ()
}, {
  // expected-error @+1 {{has no attribute 'approximate'}}
  "ttkernel.exp_tile"() <{a = 0, out = 0, approximate = true}> : () -> ()
  "ttkernel.end"() : () -> ()
}, {
  "ttkernel.end"() : () -> ()
}) : () -> ()

// -----

#t = {shape = [32, 32], dtype = "float32"}
#b = {dtype = "float32", tiles = 2}
"ttkernel.kernel"() <{sym_name = "k", grid_columns = 1, cores = 1, inputs = [], outputs = [#t], buffers = [#b]}> ({
  "ttkernel.end"() : () -> ()
}, {
  // expected-error @+1 {{has no attribute 'approximate'}}
  "ttkernel.exp_tile"() <{a = 0, out = 0}> {approximate} : () -> ()
  "ttkernel.end"() : () -> ()
}, {
  "ttkernel.end"() : () -> ()
}) : () -> ()

// -----

#t = {shape = [32, 32], dtype = "float32"}
#b = {dtype = "float32", tiles = 2}
// expected-error @+1 {{has no attribute 'rows'}}
"ttkernel.kernel"() <{sym_name = "k", grid_columns = 1, cores = 1, rows = 1, inputs = [], outputs = [#t], buffers = [#b]}> ({
  "ttkernel.end"() : () -> ()
}, {
  "ttkernel.end"() : () -> ()
}, {
  "ttkernel.end"() : () -> ()
}) : () -> ()

// -----

#t = {shape = [32, 32], dtype = "float32"}
#b = {dtype = "float32", tiles = 2}
"ttkernel.kernel"() <{sym_name = "k", grid_columns = 1, cores = 1, inputs = [], outputs = [#t], buffers = [#b]}> ({
  "ttkernel.end"() : () -> ()
}, {
  // expected-error @+1 {{1.5 is not an int32}}
  "ttkernel.exp_tile"() <{a = 1.5, out = 0}> : () -> ()
  "ttkernel.end"() : () -> ()
}, {
  "ttkernel.end"() : () -> ()
}) : () -> ()

// -----

#t = {shape = [32, 32], dtype = "float32"}
#b = {dtype = "float32", tiles = 2}
"ttkernel.kernel"() <{sym_name = "k", grid_columns = 1, cores = 1, inputs = [], outputs = [#t], buffers = [#b]}> ({
  "ttkernel.end"() : () -> ()
}, {
  // expected-error @+1 {{unknown tensor or buffer}}
  "ttkernel.pack_tile"() <{a = 0, buffer = 1}> : () -> ()
  "ttkernel.end"() : () -> ()
}, {
  "ttkernel.end"() : () -> ()
}) : () -> ()

// -----

#t = {shape = [32, 32], dtype = "float32"}
#b = {dtype = "float32", tiles = 2}
"ttkernel.kernel"() <{sym_name = "k", grid_columns = 1, cores = 1, inputs = [], outputs = [#t], buffers = [#b]}> ({
  "ttkernel.end"() : () -> ()
}, {
  // expected-error @+1 {{expected tensor<i32>}}
  %0 = "ttkernel.core_index"() : () -> tensor<f32>
  "ttkernel.end"() : () -> ()
}, {
  "ttkernel.end"() : () -> ()
}) : () -> ()

// -----

#t = {shape = [32, 32], dtype = "float32"}
#b = {dtype = "float32", tiles = 2}
"ttkernel.kernel"() <{sym_name = "k", grid_columns = 1, cores = 1, inputs = [], outputs = [#t], buffers = [#b]}> ({
  "ttkernel.end"() : () -> ()
}, {
  // expected-error @+1 {{needs a body with a counter}}
  "ttkernel.for"() <{start = 0, stop = 4, step = 1}> ({
    "ttkernel.end"() : () -> ()
  }) : () -> ()
  "ttkernel.end"() : () -> ()
}, {
  "ttkernel.end"() : () -> ()
}) : () -> ()

// -----

#t = {shape = [32, 32], dtype = "float32"}
#b = {dtype = "float32", tiles = 2}
"ttkernel.kernel"() <{sym_name = "k", grid_columns = 1, cores = 1, inputs = [], outputs = [#t], buffers = [#b]}> ({
  "ttkernel.end"() : () -> ()
}, {
  // expected-error @+1 {{cannot be inside a 'ttkernel.kernel'}}
  %0 = "ttir.full"() <{fill_value = 1.0}> : () -> tensor<f32>
  "ttkernel.end"() : () -> ()
}, {
  "ttkernel.end"() : () -> ()
}) : () -> ()

// -----

func.func @main() {
  // expected-error @+1 {{cannot be inside a 'func.func'}}
  "ttkernel.fill_tile"() <{bits = 0, out = 0}> : () -> ()
  return
}

// -----

#t = {shape = [32, 32], dtype = "float32"}
#b = {dtype = "float32", tiles = 2, pages = 2}
// expected-error @+1 {{'pages'}}
"ttkernel.kernel"() <{sym_name = "k", grid_columns = 1, cores = 1, inputs = [], outputs = [#t], buffers = [#b]}> ({
  "ttkernel.end"() : () -> ()
}, {
  "ttkernel.end"() : () -> ()
}, {
  "ttkernel.end"() : () -> ()
}) : () -> ()

// -----

#t = {shape = [32, 32], dtype = "float32"}
#b = {dtype = "float32", tiles = 2}
// expected-error @+1 {{the threads lack its term 0}}
"ttkernel.kernel"() <{sym_name = "k", grid_columns = 1, cores = 1, inputs = [], outputs = [#t], buffers = [#b],
                      formula = [[32, 32], [["bits", [], [7]]], [0]]}> ({
  "ttkernel.end"() : () -> ()
}, {
  "ttkernel.fill_tile"() <{bits = 0, out = 0}> : () -> ()
  "ttkernel.end"() : () -> ()
}, {
  "ttkernel.end"() : () -> ()
}) : () -> ()
