// RUN: ttc opt %s --stablehlo-to-ttir --split-input-file | filecheck %s

// CHECK-LABEL: @on_the_device
// CHECK-NOT: custom_call
// CHECK: "ttir.log
// CHECK-NOT: custom_call
// CHECK: return
!x = tensor<4xf32>
func.func @on_the_device(%x: !x) -> !x {
  %0 = stablehlo.custom_call @cpu_lgamma_ffi(%x) : (!x) -> !x
  %1 = stablehlo.custom_call @cu_digamma_ffi(%0) : (!x) -> !x
  stablehlo.custom_call @dce_sink(%0) {has_side_effect = true} : (!x) -> ()
  return %1 : !x
}

// -----
// CHECK-LABEL: @another_call_of_jaxlib
// CHECK: "ttir.custom_call"{{.*}}lapack_spotrf_ffi
!x = tensor<4x4xf32>
func.func @another_call_of_jaxlib(%x: !x) -> !x {
  %0:2 = stablehlo.custom_call @lapack_spotrf_ffi(%x) : (!x) -> (!x, tensor<i32>)
  return %0#0 : !x
}
