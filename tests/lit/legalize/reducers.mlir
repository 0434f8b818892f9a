// RUN: ttc opt %s --stablehlo-to-ttir --split-input-file | filecheck %s

// CHECK-LABEL: @choice_of_the_larger
// CHECK-NOT: "ttcore.while"
// CHECK: return
func.func @choice_of_the_larger(%x: tensor<64xf32>, %start: tensor<f32>) -> tensor<f32> {
  %0 = "stablehlo.reduce"(%x, %start) ({ ^bb(%a: tensor<f32>, %b: tensor<f32>):
    %keep = stablehlo.compare GT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %r = stablehlo.select %keep, %a, %b : tensor<i1>, tensor<f32>
    stablehlo.return %r : tensor<f32>
  }) {dimensions = array<i64: 0>} : (tensor<64xf32>, tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}

// -----
// CHECK-LABEL: @choice_by_a_threshold
// CHECK: "ttcore.while"
func.func @choice_by_a_threshold(%x: tensor<64xf32>, %start: tensor<f32>) -> tensor<f32> {
  %0 = "stablehlo.reduce"(%x, %start) ({ ^bb(%a: tensor<f32>, %b: tensor<f32>):
    %five = stablehlo.constant dense<5.0> : tensor<f32>
    %keep = stablehlo.compare GT, %a, %five : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %r = stablehlo.select %keep, %a, %b : tensor<i1>, tensor<f32>
    stablehlo.return %r : tensor<f32>
  }) {dimensions = array<i64: 0>} : (tensor<64xf32>, tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}

// -----
// CHECK-LABEL: @difference
// CHECK: "ttcore.while"
func.func @difference(%x: tensor<64xf32>, %start: tensor<f32>) -> tensor<f32> {
  %0 = "stablehlo.reduce"(%x, %start) ({ ^bb(%a: tensor<f32>, %b: tensor<f32>):
    %r = stablehlo.subtract %a, %b : tensor<f32>
    stablehlo.return %r : tensor<f32>
  }) {dimensions = array<i64: 0>} : (tensor<64xf32>, tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}
