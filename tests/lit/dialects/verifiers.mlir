// RUN: ttc opt %s --split-input-file --verify-diagnostics

func.func @dimension(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  // expected-error @+1 {{dimension 2 is outside rank 2}}
  %0 = "ttir.softmax"(%x) <{dimension = 2 : si32}> : (tensor<4x8xf32>) -> tensor<4x8xf32>
  return %0 : tensor<4x8xf32>
}

// -----
func.func @inner(%a: tensor<4x8xf32>, %b: tensor<9x2xf32>) -> tensor<4x2xf32> {
  // expected-error @+1 {{inner dimensions 8 and 9}}
  %0 = "ttir.matmul"(%a, %b) : (tensor<4x8xf32>, tensor<9x2xf32>) -> tensor<4x2xf32>
  return %0 : tensor<4x2xf32>
}

// -----
func.func @result(%x: tensor<4x8xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{expected tensor<4x1xf32>}}
  %0 = "ttir.sum"(%x) <{dim_arg = [1 : i32], keep_dim = true}> : (tensor<4x8xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----
func.func @mixed(%a: tensor<4xf32>, %b: tensor<4xbf16>) -> tensor<4xf32> {
  // expected-error @+1 {{mixes float32 with bfloat16}}
  %0 = "ttir.add"(%a, %b) : (tensor<4xf32>, tensor<4xbf16>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----
func.func @missing(%x: tensor<4x8xf32>) -> tensor<8x4xf32> {
  // expected-error @+1 {{needs 'permutation'}}
  %0 = "ttir.permute"(%x) : (tensor<4x8xf32>) -> tensor<8x4xf32>
  return %0 : tensor<8x4xf32>
}

// -----
func.func @malformed(%x: tensor<4x8xf32>) -> tensor<8x4xf32> {
  // expected-error @+1 {{malformed}}
  %0 = "ttir.permute"(%x) <{permutation = 3}> : (tensor<4x8xf32>) -> tensor<8x4xf32>
  return %0 : tensor<8x4xf32>
}

// -----
func.func @unknown(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{unknown op 'ttir.frobnicate'}}
  %0 = "ttir.frobnicate"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----
func.func @undeclared(%x: tensor<1x4x4x8xf32>) -> tensor<1x2x2x8xf32> {
  // expected-error @+1 {{'ttir.avg_pool2d' op has no attribute 'count_include_pad'}}
  %0 = "ttir.avg_pool2d"(%x) <{kernel = [2, 2], stride = [2, 2], padding = [0, 0, 0, 0], count_include_pad = true}> : (tensor<1x4x4x8xf32>) -> tensor<1x2x2x8xf32>
  return %0 : tensor<1x2x2x8xf32>
}

// -----
func.func @undeclared_beside_the_properties(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{'ttir.exp' op has no attribute 'fast'}}
  %0 = "ttir.exp"(%x) {fast} : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----
func.func @undeclared_beside_a_constant() -> tensor<2xcomplex<f32>> {
  // expected-error @+1 {{'ttir.constant' op has no attribute 'scale'}}
  %0 = "ttir.constant"() <{value = dense<[(1.0, 2.0), (3.0, 4.0)]> : tensor<2xcomplex<f32>>, scale = 2}> : () -> tensor<2xcomplex<f32>>
  return %0 : tensor<2xcomplex<f32>>
}

// -----
!tiles = tensor<32x32xf32, #ttnn.ttnn_layout<tile, dram>>
func.func @undeclared_in_a_config(%x: !tiles) -> !tiles {
  // expected-error @+1 {{has a bad compute_kernel_config: 'fidelity' is not the name of an argument}}
  %0 = "ttnn.matmul"(%x, %x) <{compute_kernel_config = {fidelity = "LoFi"}}> : (!tiles, !tiles) -> !tiles
  return %0 : !tiles
}

// -----
func.func @a_look_alike_inside_a_value(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "ttir.custom_call"(%x) <{target = "a, b = 1}>", config = {anything = 1}, has_side_effect = false}> : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
