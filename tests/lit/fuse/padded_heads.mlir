// RUN: ttc opt %s --ttir-pad-heads | filecheck %s

// CHECK-LABEL: @zeros_move_into_the_weights
// CHECK: "ttir.matmul"{{.*}}(tensor<32x80xbf16>, tensor<80x128xbf16>)
// CHECK-NOT: "ttir.slice_static"
// CHECK: "ttir.matmul"{{.*}}(tensor<32x128xbf16>, tensor<128x80xbf16>)
func.func @zeros_move_into_the_weights(%x: tensor<32x80xbf16>, %w: tensor<80x80xbf16>, %out: tensor<80x80xbf16>) -> tensor<32x80xbf16> {
  %0 = "ttir.matmul"(%x, %w) : (tensor<32x80xbf16>, tensor<80x80xbf16>) -> tensor<32x80xbf16>
  %1 = "ttir.reshape"(%0) <{shape = [1, 32, 2, 40]}> : (tensor<32x80xbf16>) -> tensor<1x32x2x40xbf16>
  %2 = "ttir.permute"(%1) <{permutation = array<i64: 0, 2, 1, 3>}> : (tensor<1x32x2x40xbf16>) -> tensor<1x2x32x40xbf16>
  %4 = "ttir.scaled_dot_product_attention"(%2, %2, %2) <{scale = 0.125}> : (tensor<1x2x32x40xbf16>, tensor<1x2x32x40xbf16>, tensor<1x2x32x40xbf16>) -> tensor<1x2x32x40xbf16>
  %6 = "ttir.permute"(%4) <{permutation = array<i64: 0, 2, 1, 3>}> : (tensor<1x2x32x40xbf16>) -> tensor<1x32x2x40xbf16>
  %7 = "ttir.reshape"(%6) <{shape = [32, 80]}> : (tensor<1x32x2x40xbf16>) -> tensor<32x80xbf16>
  %8 = "ttir.matmul"(%7, %out) : (tensor<32x80xbf16>, tensor<80x80xbf16>) -> tensor<32x80xbf16>
  return %8 : tensor<32x80xbf16>
}

// CHECK-LABEL: @an_activation_would_change_the_zeros
// CHECK-NOT: "ttir.pad"
// CHECK: return
func.func @an_activation_would_change_the_zeros(%x: tensor<32x80xbf16>, %w: tensor<80x80xbf16>, %out: tensor<80x80xbf16>) -> tensor<32x80xbf16> {
  %0 = "ttir.linear"(%x, %w) <{activation = "sigmoid"}> : (tensor<32x80xbf16>, tensor<80x80xbf16>) -> tensor<32x80xbf16>
  %1 = "ttir.reshape"(%0) <{shape = [1, 32, 2, 40]}> : (tensor<32x80xbf16>) -> tensor<1x32x2x40xbf16>
  %2 = "ttir.permute"(%1) <{permutation = array<i64: 0, 2, 1, 3>}> : (tensor<1x32x2x40xbf16>) -> tensor<1x2x32x40xbf16>
  %4 = "ttir.scaled_dot_product_attention"(%2, %2, %2) <{scale = 0.125}> : (tensor<1x2x32x40xbf16>, tensor<1x2x32x40xbf16>, tensor<1x2x32x40xbf16>) -> tensor<1x2x32x40xbf16>
  %6 = "ttir.permute"(%4) <{permutation = array<i64: 0, 2, 1, 3>}> : (tensor<1x2x32x40xbf16>) -> tensor<1x32x2x40xbf16>
  %7 = "ttir.reshape"(%6) <{shape = [32, 80]}> : (tensor<1x32x2x40xbf16>) -> tensor<32x80xbf16>
  %8 = "ttir.matmul"(%7, %out) : (tensor<32x80xbf16>, tensor<80x80xbf16>) -> tensor<32x80xbf16>
  return %8 : tensor<32x80xbf16>
}
