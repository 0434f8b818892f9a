// RUN: ttc opt %s --ttir-choose-weight-formats --ttir-to-ttnn --ttnn-fuse --ttnn-narrow --option precision=fast | filecheck %s
// RUN: ttc opt %s --ttir-choose-weight-formats --ttir-to-ttnn --ttnn-fuse --ttnn-narrow --option precision=balanced | filecheck %s --check-prefix BALANCED

// BALANCED-NOT: {{gelu_rough|LoFi|fp32_dest_acc_en = false}}
// BALANCED: weights_dtype = "bfloat8_b"

// CHECK-LABEL: @between_products
// CHECK: "ttnn.matmul"{{.*}}"gelu_rough"{{.*}}fp32_dest_acc_en = false{{.*}}"LoFi"{{.*}} -> tensor<64x128x{{.*}}bfp
// CHECK: "ttnn.matmul"{{.*}} -> tensor<64x96xbf16
func.func @between_products(%x: tensor<64x96xbf16>, %u: tensor<96x128xbf16>, %d: tensor<128x96xbf16>) -> tensor<64x96xbf16> {
  %0 = "ttir.linear"(%x, %u) <{activation = "gelu"}> : (tensor<64x96xbf16>, tensor<96x128xbf16>) -> tensor<64x128xbf16>
  %1 = "ttir.matmul"(%0, %d) : (tensor<64x128xbf16>, tensor<128x96xbf16>) -> tensor<64x96xbf16>
  return %1 : tensor<64x96xbf16>
}

// Padded columns would share an exponent with real ones.
// CHECK-LABEL: @ragged_width
// CHECK: "ttnn.matmul"{{.*}} -> tensor<64x120xbf16
func.func @ragged_width(%x: tensor<64x96xbf16>, %u: tensor<96x120xbf16>, %d: tensor<120x96xbf16>) -> tensor<64x96xbf16> {
  %0 = "ttir.matmul"(%x, %u) : (tensor<64x96xbf16>, tensor<96x120xbf16>) -> tensor<64x120xbf16>
  %1 = "ttir.matmul"(%0, %d) : (tensor<64x120xbf16>, tensor<120x96xbf16>) -> tensor<64x96xbf16>
  return %1 : tensor<64x96xbf16>
}

// CHECK-LABEL: @one_row
// CHECK: "ttnn.matmul"{{.*}}fp32_dest_acc_en = true{{.*}} -> tensor<32x128xbf16
func.func @one_row(%x: tensor<32x96xbf16>, %u: tensor<96x128xbf16>, %d: tensor<128x96xbf16>) -> tensor<32x96xbf16> {
  %0 = "ttir.matmul"(%x, %u) : (tensor<32x96xbf16>, tensor<96x128xbf16>) -> tensor<32x128xbf16>
  %1 = "ttir.matmul"(%0, %d) : (tensor<32x128xbf16>, tensor<128x96xbf16>) -> tensor<32x96xbf16>
  return %1 : tensor<32x96xbf16>
}

// CHECK-LABEL: @plus_a_mask
// CHECK: "ttnn.matmul"{{.*}} -> tensor<64x128xbf16
func.func @plus_a_mask(%x: tensor<64x96xbf16>, %u: tensor<96x128xbf16>, %d: tensor<128x96xbf16>, %m: tensor<64x128xbf16>) -> tensor<64x96xbf16> {
  %0 = "ttir.matmul"(%x, %u) : (tensor<64x96xbf16>, tensor<96x128xbf16>) -> tensor<64x128xbf16>
  %1 = "ttir.add"(%0, %m) : (tensor<64x128xbf16>, tensor<64x128xbf16>) -> tensor<64x128xbf16>
  %2 = "ttir.matmul"(%1, %d) : (tensor<64x128xbf16>, tensor<128x96xbf16>) -> tensor<64x96xbf16>
  return %2 : tensor<64x96xbf16>
}

// CHECK-LABEL: @exact
// CHECK: "ttnn.matmul"{{.*}}fp32_dest_acc_en = true{{.*}}"HiFi4"{{.*}} -> tensor<64x128xbf16
func.func @exact(%x: tensor<64x32xbf16>, %u: tensor<32x128xbf16>, %d: tensor<128x96xbf16>) -> tensor<64x96xbf16> {
  %0 = "ttir.matmul"(%x, %u) <{precision = "exact"}> : (tensor<64x32xbf16>, tensor<32x128xbf16>) -> tensor<64x128xbf16>
  %1 = "ttir.matmul"(%0, %d) : (tensor<64x128xbf16>, tensor<128x96xbf16>) -> tensor<64x96xbf16>
  return %1 : tensor<64x96xbf16>
}

// CHECK-LABEL: @few_channels
// CHECK-NOT: {{bfloat8_b|bfp|LoFi}}
func.func @few_channels(%x: tensor<1x8x8x64xbf16>, %w: tensor<64x64x3x3xbf16>) -> tensor<1x8x8x64xbf16> {
  %0 = "ttir.conv2d"(%x, %w) <{stride = [1, 1], padding = [1, 1, 1, 1], dilation = [1, 1], groups = 1}> : (tensor<1x8x8x64xbf16>, tensor<64x64x3x3xbf16>) -> tensor<1x8x8x64xbf16>
  %1 = "ttir.conv2d"(%0, %w) <{stride = [1, 1], padding = [1, 1, 1, 1], dilation = [1, 1], groups = 1}> : (tensor<1x8x8x64xbf16>, tensor<64x64x3x3xbf16>) -> tensor<1x8x8x64xbf16>
  return %1 : tensor<1x8x8x64xbf16>
}

// CHECK-LABEL: @residual
// CHECK: "ttnn.conv2d"{{.*}}"LoFi"{{.*}}weights_dtype = "bfloat8_b"{{.*}} -> tensor<1x1x64x96x{{.*}}bfp
// CHECK-NOT: "ttnn.typecast"
// CHECK: "ttnn.add"{{.*}} -> tensor<1x1x64x96x{{.*}}bfp
// CHECK-NOT: "ttnn.typecast"
// CHECK: "ttnn.conv2d"{{.*}} -> tensor<1x1x64x96xbf16
func.func @residual(%x: tensor<1x8x8x96xbf16>, %w: tensor<96x96x3x3xbf16>) -> tensor<1x8x8x96xbf16> {
  %0 = "ttir.conv2d"(%x, %w) <{stride = [1, 1], padding = [1, 1, 1, 1], dilation = [1, 1], groups = 1}> : (tensor<1x8x8x96xbf16>, tensor<96x96x3x3xbf16>) -> tensor<1x8x8x96xbf16>
  %1 = "ttir.conv2d"(%0, %w) <{stride = [1, 1], padding = [1, 1, 1, 1], dilation = [1, 1], groups = 1}> : (tensor<1x8x8x96xbf16>, tensor<96x96x3x3xbf16>) -> tensor<1x8x8x96xbf16>
  %2 = "ttir.add"(%0, %1) : (tensor<1x8x8x96xbf16>, tensor<1x8x8x96xbf16>) -> tensor<1x8x8x96xbf16>
  %3 = "ttir.conv2d"(%2, %w) <{stride = [1, 1], padding = [1, 1, 1, 1], dilation = [1, 1], groups = 1}> : (tensor<1x8x8x96xbf16>, tensor<96x96x3x3xbf16>) -> tensor<1x8x8x96xbf16>
  return %3 : tensor<1x8x8x96xbf16>
}
