// RUN: ttc opt %s --ttir-fuse-layers | filecheck %s

// CHECK-LABEL: @first_token
// CHECK: "ttir.slice_static"(%arg0)
// CHECK: "ttir.matmul"{{.*}} -> tensor<2x1x16xbf16>
// CHECK-NOT: tensor<2x8x16xbf16>{{$}}
// CHECK: return
func.func @first_token(%x: tensor<2x8x16xbf16>, %w: tensor<16x16xbf16>) -> tensor<2x1x16xbf16> {
  %0 = "ttir.matmul"(%x, %w) : (tensor<2x8x16xbf16>, tensor<16x16xbf16>) -> tensor<2x8x16xbf16>
  %1 = "ttir.multiply"(%0, %x) : (tensor<2x8x16xbf16>, tensor<2x8x16xbf16>) -> tensor<2x8x16xbf16>
  %2 = "ttir.slice_static"(%1) <{begins = [0, 0, 0], ends = [2, 1, 16], step = [1, 1, 1]}> : (tensor<2x8x16xbf16>) -> tensor<2x1x16xbf16>
  return %2 : tensor<2x1x16xbf16>
}

// CHECK-LABEL: @all_rows_are_read_too
// CHECK: "ttir.matmul"{{.*}} -> tensor<2x8x16xbf16>
// CHECK-NOT: "ttir.matmul"
func.func @all_rows_are_read_too(%x: tensor<2x8x16xbf16>, %w: tensor<16x16xbf16>) -> (tensor<2x1x16xbf16>, tensor<2x8x16xbf16>) {
  %0 = "ttir.matmul"(%x, %w) : (tensor<2x8x16xbf16>, tensor<16x16xbf16>) -> tensor<2x8x16xbf16>
  %1 = "ttir.slice_static"(%0) <{begins = [0, 0, 0], ends = [2, 1, 16], step = [1, 1, 1]}> : (tensor<2x8x16xbf16>) -> tensor<2x1x16xbf16>
  return %1, %0 : tensor<2x1x16xbf16>, tensor<2x8x16xbf16>
}

// CHECK-LABEL: @most_rows
// CHECK: "ttir.matmul"{{.*}} -> tensor<2x8x16xbf16>
func.func @most_rows(%x: tensor<2x8x16xbf16>, %w: tensor<16x16xbf16>) -> tensor<2x7x16xbf16> {
  %0 = "ttir.matmul"(%x, %w) : (tensor<2x8x16xbf16>, tensor<16x16xbf16>) -> tensor<2x8x16xbf16>
  %1 = "ttir.slice_static"(%0) <{begins = [0, 0, 0], ends = [2, 7, 16], step = [1, 1, 1]}> : (tensor<2x8x16xbf16>) -> tensor<2x7x16xbf16>
  return %1 : tensor<2x7x16xbf16>
}

// CHECK-LABEL: @no_product
// CHECK: "ttir.multiply"{{.*}} -> tensor<2x8x16xbf16>
func.func @no_product(%x: tensor<2x8x16xbf16>, %y: tensor<2x8x16xbf16>) -> tensor<2x1x16xbf16> {
  %0 = "ttir.multiply"(%x, %y) : (tensor<2x8x16xbf16>, tensor<2x8x16xbf16>) -> tensor<2x8x16xbf16>
  %1 = "ttir.slice_static"(%0) <{begins = [0, 0, 0], ends = [2, 1, 16], step = [1, 1, 1]}> : (tensor<2x8x16xbf16>) -> tensor<2x1x16xbf16>
  return %1 : tensor<2x1x16xbf16>
}
