// relu(x @ w + b) @ v, as StableHLO.
func.func @main(%x: tensor<32x64xf32>, %w: tensor<64x128xf32>, %b: tensor<128xf32>, %v: tensor<128x10xf32>) -> tensor<32x10xf32> {
  %product = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (tensor<32x64xf32>, tensor<64x128xf32>) -> tensor<32x128xf32>
  %bias = stablehlo.broadcast_in_dim %b, dims = [1] : (tensor<128xf32>) -> tensor<32x128xf32>
  %sum = stablehlo.add %product, %bias : tensor<32x128xf32>
  %zero = stablehlo.constant dense<0.0> : tensor<32x128xf32>
  %hidden = stablehlo.maximum %sum, %zero : tensor<32x128xf32>
  %logits = stablehlo.dot_general %hidden, %v, contracting_dims = [1] x [0] : (tensor<32x128xf32>, tensor<128x10xf32>) -> tensor<32x10xf32>
  return %logits : tensor<32x10xf32>
}
