// RUN: ttc opt %s --ttnn-cluster --ttnn-drop-barriers --ttnn-defer-updates --ttnn-overwrite | filecheck %s

#dram = #ttnn.ttnn_layout<tile, dram>
!t = tensor<64x64xf32, #dram>
!host = tensor<64x64xf32>

// CHECK-LABEL: @donated
// CHECK: "ttnn.generic_op"{{.*}}overwrites = [0]
func.func @donated(%p: !host {ttcore.donated}) -> !host {
  %w = "ttcore.load"(%p) <{owned = true}> : (!host) -> !t
  %g = "ttnn.multiply"(%w, %w) : (!t, !t) -> !t
  %new = "ttnn.subtract"(%w, %g) : (!t, !t) -> !t
  %out = "ttcore.store"(%new) : (!t) -> !host
  return %out : !host
}

// CHECK-LABEL: @borrowed
// CHECK-NOT: overwrites
func.func @borrowed(%p: !host) -> !host {
  %w = "ttcore.load"(%p) <{owned = false}> : (!host) -> !t
  %g = "ttnn.multiply"(%w, %w) : (!t, !t) -> !t
  %new = "ttnn.subtract"(%w, %g) : (!t, !t) -> !t
  %out = "ttcore.store"(%new) : (!t) -> !host
  return %out : !host
}

// The update waits for the last reader of the old value.
// CHECK-LABEL: @read_later
// CHECK: "ttnn.matmul"
// CHECK: "ttnn.generic_op"{{.*}}overwrites = [0]
func.func @read_later(%p: !host {ttcore.donated}) -> (!host, !host) {
  %w = "ttcore.load"(%p) <{owned = true}> : (!host) -> !t
  %g = "ttnn.multiply"(%w, %w) : (!t, !t) -> !t
  %new = "ttnn.subtract"(%w, %g) : (!t, !t) -> !t
  %out = "ttcore.store"(%new) : (!t) -> !host
  %m = "ttnn.matmul"(%w, %w) : (!t, !t) -> !t
  %dx = "ttcore.store"(%m) : (!t) -> !host
  return %out, %dx : !host, !host
}

// CHECK-LABEL: @needed_beside_the_new_value
// CHECK-NOT: overwrites
func.func @needed_beside_the_new_value(%p: !host {ttcore.donated}) -> (!host, !host) {
  %w = "ttcore.load"(%p) <{owned = true}> : (!host) -> !t
  %g = "ttnn.multiply"(%w, %w) : (!t, !t) -> !t
  %new = "ttnn.subtract"(%w, %g) : (!t, !t) -> !t
  %out = "ttcore.store"(%new) : (!t) -> !host
  %m = "ttnn.matmul"(%w, %new) : (!t, !t) -> !t
  %dx = "ttcore.store"(%m) : (!t) -> !host
  return %out, %dx : !host, !host
}

// CHECK-LABEL: @returned
// CHECK-NOT: overwrites
func.func @returned(%p: !host {ttcore.donated}) -> (!host, !host) {
  %w = "ttcore.load"(%p) <{owned = true}> : (!host) -> !t
  %g = "ttnn.multiply"(%w, %w) : (!t, !t) -> !t
  %new = "ttnn.subtract"(%w, %g) : (!t, !t) -> !t
  %out = "ttcore.store"(%new) : (!t) -> !host
  %old = "ttcore.store"(%w) : (!t) -> !host
  return %out, %old : !host, !host
}

// CHECK-LABEL: @barrier
// CHECK-NEXT: "ttnn.matmul"(%arg0, %arg0)
func.func @barrier(%x: !t) -> !t {
  %held = "ttcore.optimization_barrier"(%x) : (!t) -> !t
  %m = "ttnn.matmul"(%held, %x) : (!t, !t) -> !t
  return %m : !t
}
