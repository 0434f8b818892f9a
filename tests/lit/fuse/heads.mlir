// RUN: ttc opt %s --ttir-fuse-heads | filecheck %s

// CHECK-LABEL: @joined
// CHECK: "ttir.concat"(%arg1, %arg2, %arg3)
// CHECK: "ttir.split_query_key_value_and_split_heads"{{.*}}num_heads = 2 : i64, num_kv_heads = 1
func.func @joined(%x: tensor<1x16xbf16>, %wq: tensor<16x64xbf16>, %wk: tensor<16x32xbf16>, %wv: tensor<16x32xbf16>) -> tensor<1x2x1x32xbf16> {
  %0 = "ttir.matmul"(%x, %wq) : (tensor<1x16xbf16>, tensor<16x64xbf16>) -> tensor<1x64xbf16>
  %1 = "ttir.matmul"(%x, %wk) : (tensor<1x16xbf16>, tensor<16x32xbf16>) -> tensor<1x32xbf16>
  %2 = "ttir.matmul"(%x, %wv) : (tensor<1x16xbf16>, tensor<16x32xbf16>) -> tensor<1x32xbf16>
  %q = "ttir.reshape"(%0) <{shape = [1, 2, 1, 32]}> : (tensor<1x64xbf16>) -> tensor<1x2x1x32xbf16>
  %k = "ttir.reshape"(%1) <{shape = [1, 1, 1, 32]}> : (tensor<1x32xbf16>) -> tensor<1x1x1x32xbf16>
  %v = "ttir.reshape"(%2) <{shape = [1, 1, 1, 32]}> : (tensor<1x32xbf16>) -> tensor<1x1x1x32xbf16>
  %3 = "ttir.scaled_dot_product_attention"(%q, %k, %v) <{scale = 1.0}> : (tensor<1x2x1x32xbf16>, tensor<1x1x1x32xbf16>, tensor<1x1x1x32xbf16>) -> tensor<1x2x1x32xbf16>
  return %3 : tensor<1x2x1x32xbf16>
}

// CHECK-LABEL: @values_before_keys
// CHECK-NOT: "ttir.split_query_key_value_and_split_heads"
func.func @values_before_keys(%x: tensor<1x1x8x96xbf16>) -> tensor<1x1x8x32xbf16> {
  %q = "ttir.slice_static"(%x) <{begins = [0, 0, 0, 0], ends = [1, 1, 8, 32], step = [1, 1, 1, 1]}> : (tensor<1x1x8x96xbf16>) -> tensor<1x1x8x32xbf16>
  %v = "ttir.slice_static"(%x) <{begins = [0, 0, 0, 32], ends = [1, 1, 8, 64], step = [1, 1, 1, 1]}> : (tensor<1x1x8x96xbf16>) -> tensor<1x1x8x32xbf16>
  %k = "ttir.slice_static"(%x) <{begins = [0, 0, 0, 64], ends = [1, 1, 8, 96], step = [1, 1, 1, 1]}> : (tensor<1x1x8x96xbf16>) -> tensor<1x1x8x32xbf16>
  %0 = "ttir.scaled_dot_product_attention"(%q, %k, %v) <{scale = 1.0}> : (tensor<1x1x8x32xbf16>, tensor<1x1x8x32xbf16>, tensor<1x1x8x32xbf16>) -> tensor<1x1x8x32xbf16>
  return %0 : tensor<1x1x8x32xbf16>
}

// CHECK-LABEL: @neighbouring_heads_share_keys
// CHECK-NEXT: "ttir.scaled_dot_product_attention"(%arg0, %arg1, %arg1){{.*}}scale = 2.
func.func @neighbouring_heads_share_keys(%q: tensor<1x4x8x32xbf16>, %kv: tensor<1x2x8x32xbf16>) -> tensor<1x4x8x32xbf16> {
  %0 = "ttir.reshape"(%kv) <{shape = [2, 1, 8, 32]}> : (tensor<1x2x8x32xbf16>) -> tensor<2x1x8x32xbf16>
  %1 = "ttir.broadcast"(%0) <{broadcast_dimensions = array<i64: 1, 2, 1, 1>}> : (tensor<2x1x8x32xbf16>) -> tensor<2x2x8x32xbf16>
  %2 = "ttir.reshape"(%1) <{shape = [1, 4, 8, 32]}> : (tensor<2x2x8x32xbf16>) -> tensor<1x4x8x32xbf16>
  %half = "ttir.full"() <{fill_value = 0.5}> : () -> tensor<1x1x1x1xbf16>
  %3 = "ttir.multiply"(%q, %half) : (tensor<1x4x8x32xbf16>, tensor<1x1x1x1xbf16>) -> tensor<1x4x8x32xbf16>
  %4 = "ttir.scaled_dot_product_attention"(%3, %2, %2) <{scale = 4.0}> : (tensor<1x4x8x32xbf16>, tensor<1x4x8x32xbf16>, tensor<1x4x8x32xbf16>) -> tensor<1x4x8x32xbf16>
  return %4 : tensor<1x4x8x32xbf16>
}

// CHECK-LABEL: @alternating_heads_do_not
// CHECK: "ttir.broadcast"
// CHECK: "ttir.scaled_dot_product_attention"(%arg0, %2, %2)
func.func @alternating_heads_do_not(%q: tensor<1x4x8x32xbf16>, %kv: tensor<1x2x8x32xbf16>) -> tensor<1x4x8x32xbf16> {
  %0 = "ttir.reshape"(%kv) <{shape = [1, 2, 8, 32]}> : (tensor<1x2x8x32xbf16>) -> tensor<1x2x8x32xbf16>
  %1 = "ttir.broadcast"(%0) <{broadcast_dimensions = array<i64: 2, 1, 1, 1>}> : (tensor<1x2x8x32xbf16>) -> tensor<2x2x8x32xbf16>
  %2 = "ttir.reshape"(%1) <{shape = [1, 4, 8, 32]}> : (tensor<2x2x8x32xbf16>) -> tensor<1x4x8x32xbf16>
  %half = "ttir.full"() <{fill_value = 0.5}> : () -> tensor<1x1x1x1xbf16>
  %3 = "ttir.multiply"(%q, %half) : (tensor<1x4x8x32xbf16>, tensor<1x1x1x1xbf16>) -> tensor<1x4x8x32xbf16>
  %4 = "ttir.scaled_dot_product_attention"(%3, %2, %2) <{scale = 4.0}> : (tensor<1x4x8x32xbf16>, tensor<1x4x8x32xbf16>, tensor<1x4x8x32xbf16>) -> tensor<1x4x8x32xbf16>
  return %4 : tensor<1x4x8x32xbf16>
}
