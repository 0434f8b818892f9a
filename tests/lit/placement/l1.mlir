// RUN: ttc opt %s --ttnn-configure --ttnn-place | filecheck %s

#dram = #ttnn.ttnn_layout<tile, dram>
!host = tensor<64x64xbf16>
!t = tensor<64x64xbf16, #dram>
!view = tensor<1x64x64xbf16, #dram>

// A view follows its tensor to L1. What is loaded or stored stays in DRAM.
// CHECK-LABEL: @intermediates
// CHECK-NEXT: "ttcore.load"{{.*}}dram>>{{$}}
// CHECK-NEXT: "ttnn.exp"{{.*}}l1>>{{$}}
// CHECK-NEXT: "ttnn.reshape"{{.*}}l1>>{{$}}
// CHECK-NEXT: "ttnn.neg"{{.*}}dram>>{{$}}
func.func @intermediates(%x: !host) -> tensor<1x64x64xbf16> {
  %0 = "ttcore.load"(%x) : (!host) -> !t
  %1 = "ttnn.exp"(%0) : (!t) -> !t
  %2 = "ttnn.reshape"(%1) <{shape = [1, 64, 64]}> : (!t) -> !view
  %3 = "ttnn.neg"(%2) : (!view) -> !view
  %4 = "ttcore.store"(%3) : (!view) -> tensor<1x64x64xbf16>
  return %4 : tensor<1x64x64xbf16>
}

// CHECK-LABEL: @stored_through_a_view
// CHECK-NOT: l1>>
func.func @stored_through_a_view(%x: !t) -> tensor<1x64x64xbf16> {
  %0 = "ttnn.exp"(%x) : (!t) -> !t
  %1 = "ttnn.reshape"(%0) <{shape = [1, 64, 64]}> : (!t) -> !view
  %2 = "ttcore.store"(%1) : (!view) -> tensor<1x64x64xbf16>
  return %2 : tensor<1x64x64xbf16>
}

!index = tensor<1xi32, #dram>

// A branch has L1 to itself: what it captures or yields, and what lives across it, stays in DRAM.
// CHECK-LABEL: @control_flow
// CHECK: "ttnn.exp"{{.*}}dram>>{{$}}
// CHECK: "ttnn.sin"{{.*}}dram>>{{$}}
// CHECK: "ttnn.cos"{{.*}}l1>>{{$}}
// CHECK: "ttnn.neg"{{.*}}dram>>{{$}}
func.func @control_flow(%x: !t, %index: !index) -> !t {
  %across = "ttnn.exp"(%x) : (!t) -> !t
  %captured = "ttnn.sin"(%x) : (!t) -> !t
  %chosen = "ttcore.case"(%index) ({
    %inner = "ttnn.cos"(%captured) : (!t) -> !t
    %yielded = "ttnn.neg"(%inner) : (!t) -> !t
    "ttcore.yield"(%yielded) : (!t) -> ()
  }) : (!index) -> !t
  %0 = "ttnn.add"(%across, %chosen) : (!t, !t) -> !t
  return %0 : !t
}

!large = tensor<5120x5120xbf16, #dram>

// L1 holds one of these 52 MB tensors, so the one that is read less is spilled.
// CHECK-LABEL: @spill
// CHECK-NEXT: "ttnn.exp"{{.*}}dram>>{{$}}
// CHECK-NEXT: "ttnn.sin"{{.*}}l1>>{{$}}
func.func @spill(%x: !large) -> (!large, !large) {
  %waiting = "ttnn.exp"(%x) : (!large) -> !large
  %brief = "ttnn.sin"(%x) : (!large) -> !large
  %0 = "ttnn.add"(%waiting, %brief) : (!large, !large) -> !large
  %1 = "ttnn.neg"(%brief) : (!large) -> !large
  return %0, %1 : !large, !large
}

!tokens = tensor<128x768xbf16, #dram>
!square = tensor<768x768xbf16, #dram>

// On interleaved rows a norm keeps four cores busy; on the product's own shards, all that hold one.
// CHECK-LABEL: @shards
// CHECK-NEXT: "ttnn.matmul"{{.*}}_sharded{{[^(]*$}}
// CHECK-NEXT: "ttnn.add"{{.*}}_sharded{{[^(]*$}}
// CHECK-NEXT: "ttnn.rms_norm"{{.*}}_sharded{{[^(]*$}}
// CHECK-NEXT: "ttnn.matmul"{{.*}}dram>>{{$}}
func.func @shards(%x: !tokens, %w: !square) -> !tokens {
  %0 = "ttnn.matmul"(%x, %w) : (!tokens, !square) -> !tokens
  %1 = "ttnn.add"(%0, %x) : (!tokens, !tokens) -> !tokens
  %2 = "ttnn.rms_norm"(%1) <{epsilon = 1.0e-5}> : (!tokens) -> !tokens
  %3 = "ttnn.matmul"(%2, %w) : (!tokens, !square) -> !tokens
  return %3 : !tokens
}

!cache = tensor<1x1x64x64xbf16, #dram>
!query = tensor<1x1x1x64xbf16, #dram>
!update = tensor<1x1x1x64xbf16, #ttnn.ttnn_layout<tile, l1, height_sharded, grid = 8x8, cores = 1, shard = 32x64>>
!position = tensor<1xi32, #ttnn.ttnn_layout<row_major, dram>>

// CHECK-LABEL: @updated_in_place
// CHECK-NEXT: "ttnn.exp"{{.*}}dram>>{{$}}
// CHECK-NEXT: "ttnn.to_memory_config"{{.*}}height_sharded, grid = 8x8, cores = 1, shard = 32x64>>{{$}}
// CHECK-NEXT: "ttnn.experimental.paged_update_cache"{{.*}}dram>>{{$}}
func.func @updated_in_place(%x: !cache, %row: !query, %position: !position) -> !cache {
  %cache = "ttnn.exp"(%x) : (!cache) -> !cache
  %update = "ttnn.to_memory_config"(%row) : (!query) -> !update
  %new = "ttnn.experimental.paged_update_cache"(%cache, %update, %position) : (!cache, !update, !position) -> !cache
  %0 = "ttnn.neg"(%new) : (!cache) -> !cache
  return %0 : !cache
}

!stream = tensor<1x576xbf16, #dram>
!layer = tensor<576x576xbf16, #dram>

// A linear adds a bias that lies in the shards of its own result.
// CHECK-LABEL: @residual_as_bias
// CHECK-NEXT: %[[STREAM:.*]] = "ttnn.matmul"{{.*}}width_sharded{{[^(]*$}}
// CHECK-NEXT: %[[NORMED:.*]] = "ttnn.rms_norm"(%[[STREAM]]){{.*}}width_sharded{{[^(]*$}}
// CHECK-NEXT: "ttnn.linear"(%[[NORMED]], %{{.*}}, %[[STREAM]]){{.*}}width_sharded{{[^(]*$}}
func.func @residual_as_bias(%x: !stream, %w: !layer) -> !stream {
  %0 = "ttnn.matmul"(%x, %w) : (!stream, !layer) -> !stream
  %1 = "ttnn.rms_norm"(%0) <{epsilon = 1.0e-5}> : (!stream) -> !stream
  %2 = "ttnn.linear"(%1, %w, %0) : (!stream, !layer, !stream) -> !stream
  %3 = "ttnn.rms_norm"(%2) <{epsilon = 1.0e-5}> : (!stream) -> !stream
  %4 = "ttnn.matmul"(%3, %w) : (!stream, !layer) -> !stream
  return %4 : !stream
}
