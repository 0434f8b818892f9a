// RUN: ttc opt %s --ttir-fit-to-banks | filecheck %s
// RUN: ttc opt %s --option weight_sharding=always --ttir-fit-to-banks | filecheck %s --check-prefix=ALWAYS

// CHECK-LABEL: @wide
// CHECK: "ttir.linear"{{.*}} -> tensor<32x23040xbf16>
// CHECK: "ttir.linear"{{.*}} -> tensor<32x8960xbf16>
// CHECK: "ttir.concat"
// CHECK: "ttir.relu"
func.func @wide(%x: tensor<32x1024xbf16>, %w: tensor<1024x32000xbf16>, %b: tensor<32000xbf16>) -> tensor<32x32000xbf16> {
  %y = "ttir.linear"(%x, %w, %b) <{activation = "relu"}> : (tensor<32x1024xbf16>, tensor<1024x32000xbf16>, tensor<32000xbf16>) -> tensor<32x32000xbf16>
  return %y : tensor<32x32000xbf16>
}

// CHECK-LABEL: @residual
// CHECK: "ttir.matmul"
// CHECK: "ttir.add"
func.func @residual(%x: tensor<1x2048xbf16>, %w: tensor<2048x2048xbf16>) -> tensor<1x2048xbf16> {
  %r = "ttir.reshape"(%x) <{shape = [2048]}> : (tensor<1x2048xbf16>) -> tensor<2048xbf16>
  %y = "ttir.linear"(%x, %w, %r) : (tensor<1x2048xbf16>, tensor<2048x2048xbf16>, tensor<2048xbf16>) -> tensor<1x2048xbf16>
  return %y : tensor<1x2048xbf16>
}

// CHECK-LABEL: @many_rows
// CHECK-NOT: "ttir.concat"
// ALWAYS-LABEL: @many_rows
// ALWAYS: "ttir.concat"
func.func @many_rows(%x: tensor<64x1024xbf16>, %w: tensor<1024x32000xbf16>) -> tensor<64x32000xbf16> {
  %y = "ttir.matmul"(%x, %w) : (tensor<64x1024xbf16>, tensor<1024x32000xbf16>) -> tensor<64x32000xbf16>
  return %y : tensor<64x32000xbf16>
}

// CHECK-LABEL: @shallow
// CHECK-NOT: "ttir.concat"
// ALWAYS-LABEL: @shallow
func.func @shallow(%x: tensor<32x256xbf16>, %w: tensor<256x32000xbf16>) -> tensor<32x32000xbf16> {
  %y = "ttir.matmul"(%x, %w) : (tensor<32x256xbf16>, tensor<256x32000xbf16>) -> tensor<32x32000xbf16>
  return %y : tensor<32x32000xbf16>
}

// CHECK-LABEL: @no_weight
// CHECK-NOT: "ttir.concat"
func.func @no_weight(%x: tensor<32x1024xbf16>, %w: tensor<1024x32000xbf16>) -> (tensor<32x32000xbf16>, tensor<1024x32000xbf16>) {
  %y = "ttir.matmul"(%x, %w) : (tensor<32x1024xbf16>, tensor<1024x32000xbf16>) -> tensor<32x32000xbf16>
  %n = "ttir.neg"(%w) : (tensor<1024x32000xbf16>) -> tensor<1024x32000xbf16>
  return %y, %n : tensor<32x32000xbf16>, tensor<1024x32000xbf16>
}

// CHECK-LABEL: @small
// CHECK: activation = "silu"
func.func @small(%x: tensor<32x512xbf16>, %w: tensor<512x768xbf16>) -> tensor<32x768xbf16> {
  %y = "ttir.linear"(%x, %w) <{activation = "silu"}> : (tensor<32x512xbf16>, tensor<512x768xbf16>) -> tensor<32x768xbf16>
  return %y : tensor<32x768xbf16>
}
