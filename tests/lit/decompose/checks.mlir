// RUN: ttc opt %s --stablehlo-to-ttir --ttir-canonicalize --ttir-narrow-integers --ttir-place-checks --split-input-file | filecheck %s

// CHECK-LABEL: proved
// CHECK-NOT: ttc.check
func.func @proved(%x: tensor<8xui8>) -> tensor<8xi32> {
  %wide = stablehlo.convert %x : (tensor<8xui8>) -> tensor<8xi32>
  %size = stablehlo.constant dense<256> : tensor<8xi32>
  %inside = stablehlo.compare LT, %wide, %size : (tensor<8xi32>, tensor<8xi32>) -> tensor<8xi1>
  stablehlo.custom_call @ttc.check(%inside) {has_side_effect = true} : (tensor<8xi1>) -> ()
  return %wide : tensor<8xi32>
}

// -----

// One less is not proved. It follows from an integer argument, so the host checks it, and only once.
// CHECK-LABEL: of_an_argument
// CHECK: on_host = true{{.*}}ttc.check"
// CHECK-NOT: ttc.check"
// CHECK-NOT: ttc.check_flag
// CHECK: return
func.func @of_an_argument(%x: tensor<8xui8>) -> tensor<8xi32> {
  %wide = stablehlo.convert %x : (tensor<8xui8>) -> tensor<8xi32>
  %size = stablehlo.constant dense<255> : tensor<8xi32>
  %inside = stablehlo.compare LT, %wide, %size : (tensor<8xi32>, tensor<8xi32>) -> tensor<8xi1>
  stablehlo.custom_call @ttc.check(%inside) {has_side_effect = true} : (tensor<8xi1>) -> ()
  stablehlo.custom_call @ttc.check(%inside) {has_side_effect = true} : (tensor<8xi1>) -> ()
  return %wide : tensor<8xi32>
}

// -----

// CHECK-LABEL: of_floats
// CHECK-NOT: on_host
// CHECK: ttir.min
// CHECK: ttir.min
// CHECK: target = "ttc.check_flag"
// CHECK-NOT: ttc.check
func.func @of_floats(%x: tensor<8xf32>, %y: tensor<8xf32>) -> tensor<8xf32> {
  %less = stablehlo.compare LT, %x, %y : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xi1>
  %finite = stablehlo.is_finite %y : (tensor<8xf32>) -> tensor<8xi1>
  stablehlo.custom_call @ttc.check(%less) {has_side_effect = true} : (tensor<8xi1>) -> ()
  stablehlo.custom_call @ttc.check(%finite) {has_side_effect = true} : (tensor<8xi1>) -> ()
  return %x : tensor<8xf32>
}
