// RUN: ttc opt %s --ttir-share-rows | filecheck %s

// CHECK-LABEL: @first_places_of_a_long_row
// CHECK-NOT: "ttir.argsort"{{.*}}32x65536
// CHECK: "ttir.min"
// CHECK-NOT: "ttir.argsort"{{.*}}32x65536
func.func @first_places_of_a_long_row(%x: tensor<32x65536xi32>) -> tensor<32x4xi32> {
  %0 = "ttir.argsort"(%x) <{dimension = 1}> : (tensor<32x65536xi32>) -> tensor<32x65536xi32>
  %1 = "ttir.slice_static"(%0) <{begins = [0, 0], ends = [32, 4], step = [1, 1]}> : (tensor<32x65536xi32>) -> tensor<32x4xi32>
  return %1 : tensor<32x4xi32>
}

// CHECK-LABEL: @last_places_of_a_long_row
// CHECK-NEXT: "ttir.argsort"{{.*}}32x65536
func.func @last_places_of_a_long_row(%x: tensor<32x65536xi32>) -> tensor<32x4xi32> {
  %0 = "ttir.argsort"(%x) <{dimension = 1}> : (tensor<32x65536xi32>) -> tensor<32x65536xi32>
  %1 = "ttir.slice_static"(%0) <{begins = [0, 65532], ends = [32, 65536], step = [1, 1]}> : (tensor<32x65536xi32>) -> tensor<32x4xi32>
  return %1 : tensor<32x4xi32>
}

// CHECK-LABEL: @softmax_of_few_long_rows
// CHECK-NOT: "ttir.softmax"
// CHECK: "ttir.max"{{.*}}(tensor<65536x32xf32>)
// CHECK: "ttir.sum"{{.*}}(tensor<65536x32xf32>)
func.func @softmax_of_few_long_rows(%x: tensor<32x65536xbf16>) -> tensor<32x65536xbf16> {
  %0 = "ttir.softmax"(%x) <{dimension = 1, numericStable = true}> : (tensor<32x65536xbf16>) -> tensor<32x65536xbf16>
  return %0 : tensor<32x65536xbf16>
}

// CHECK-LABEL: @softmax_of_many_rows
// CHECK-NEXT: "ttir.softmax"
func.func @softmax_of_many_rows(%x: tensor<2048x65536xbf16>) -> tensor<2048x65536xbf16> {
  %0 = "ttir.softmax"(%x) <{dimension = 1, numericStable = true}> : (tensor<2048x65536xbf16>) -> tensor<2048x65536xbf16>
  return %0 : tensor<2048x65536xbf16>
}

// CHECK-LABEL: @softmax_of_short_rows
// CHECK-NEXT: "ttir.softmax"
func.func @softmax_of_short_rows(%x: tensor<32x1024xbf16>) -> tensor<32x1024xbf16> {
  %0 = "ttir.softmax"(%x) <{dimension = 1, numericStable = true}> : (tensor<32x1024xbf16>) -> tensor<32x1024xbf16>
  return %0 : tensor<32x1024xbf16>
}
