// RUN: ttc opt %s --ttir-fuse-scores | filecheck %s

!heads = tensor<8x1024x64xbf16>
!scores = tensor<8x1024x1024xbf16>

// CHECK-LABEL: @capped
// CHECK-NOT: "ttir.matmul"
// CHECK: "ttir.kernel_call"(%arg0, %arg1, %arg2) <{kernel = @scores_
// CHECK-NEXT: return
func.func @capped(%q: !heads, %k: !heads, %v: !heads) -> !heads {
  %s = "ttir.matmul"(%q, %k) <{transpose_a = false, transpose_b = true}> : (!heads, !heads) -> !scores
  %t = "ttir.tanh"(%s) : (!scores) -> !scores
  %p = "ttir.softmax"(%t) <{dimension = 2}> : (!scores) -> !scores
  %o = "ttir.matmul"(%p, %v) <{transpose_a = false, transpose_b = false}> : (!scores, !heads) -> !heads
  return %o : !heads
}

// CHECK-LABEL: @down_the_columns
// CHECK-NOT: kernel_call
// CHECK: return
func.func @down_the_columns(%q: !heads, %k: !heads, %v: !heads) -> !heads {
  %s = "ttir.matmul"(%q, %k) <{transpose_a = false, transpose_b = true}> : (!heads, !heads) -> !scores
  %p = "ttir.softmax"(%s) <{dimension = 1}> : (!scores) -> !scores
  %o = "ttir.matmul"(%p, %v) <{transpose_a = false, transpose_b = false}> : (!scores, !heads) -> !heads
  return %o : !heads
}

// CHECK-LABEL: @scores_are_the_result
// CHECK-NOT: kernel_call
// CHECK: return
func.func @scores_are_the_result(%q: !heads, %k: !heads) -> !scores {
  %s = "ttir.matmul"(%q, %k) <{transpose_a = false, transpose_b = true}> : (!heads, !heads) -> !scores
  %p = "ttir.softmax"(%s) <{dimension = 2}> : (!scores) -> !scores
  return %p : !scores
}

!few = tensor<2x128x64xbf16>
!small = tensor<2x128x128xbf16>

// CHECK-LABEL: @scores_that_fit_in_l1
// CHECK-NOT: kernel_call
// CHECK: return
func.func @scores_that_fit_in_l1(%q: !few, %k: !few, %v: !few) -> !few {
  %s = "ttir.matmul"(%q, %k) <{transpose_a = false, transpose_b = true}> : (!few, !few) -> !small
  %p = "ttir.softmax"(%s) <{dimension = 2}> : (!small) -> !small
  %o = "ttir.matmul"(%p, %v) <{transpose_a = false, transpose_b = false}> : (!small, !few) -> !few
  return %o : !few
}
