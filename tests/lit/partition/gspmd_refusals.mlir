// RUN: ttc opt %s --target t3k --stablehlo-to-ttir --split-input-file --verify-diagnostics

module attributes {mhlo.num_partitions = 2 : i32} {
  func.func @main(%x: tensor<6xf32>) -> tensor<6xf32> {
    // expected-error @+1 {{is manual}}
    %0 = stablehlo.custom_call @Sharding(%x) {mhlo.sharding = "{manual}"} : (tensor<6xf32>) -> tensor<6xf32>
    return %0 : tensor<6xf32>
  }
}

// -----
module attributes {mhlo.num_partitions = 2 : i32} {
  func.func @main(%x: tensor<6xf32>) -> tensor<6xf32> {
    // expected-error @+1 {{is manual}}
    %0 = stablehlo.custom_call @Sharding(%x) {mhlo.sharding = "{devices=[1,2]<=[2] last_tile_dims={manual}}"} : (tensor<6xf32>) -> tensor<6xf32>
    return %0 : tensor<6xf32>
  }
}

// -----
module attributes {mhlo.num_partitions = 2 : i32} {
  func.func @main(%x: tensor<6xf32>) -> tensor<6xf32> {
    // expected-error @+1 {{is maximal}}
    %0 = stablehlo.custom_call @Sharding(%x) {mhlo.sharding = "{maximal device=1}"} : (tensor<6xf32>) -> tensor<6xf32>
    return %0 : tensor<6xf32>
  }
}

// -----
module attributes {mhlo.num_partitions = 2 : i32} {
  func.func @main(%x: tensor<6xf32>) -> tensor<6xf32> {
    // expected-error @+1 {{is in a shard group}}
    %0 = stablehlo.custom_call @Sharding(%x) {mhlo.sharding = "{unknown shard_as 0}"} : (tensor<6xf32>) -> tensor<6xf32>
    return %0 : tensor<6xf32>
  }
}

// -----
module attributes {mhlo.num_partitions = 2 : i32} {
  func.func @main(%x: tensor<6xf32>) -> tensor<6xf32> {
    // expected-error @+1 {{does not fit tensor<6xf32>}}
    %0 = stablehlo.custom_call @Sharding(%x) {mhlo.sharding = "{devices=[2,1]0,1}"} : (tensor<6xf32>) -> tensor<6xf32>
    return %0 : tensor<6xf32>
  }
}

// -----
module attributes {mhlo.num_partitions = 2 : i32} {
  func.func @main(%x: tensor<6xf32>) -> tensor<6xf32> {
    // expected-error @+1 {{does not name each of 2 chips once}}
    %0 = stablehlo.custom_call @Sharding(%x) {mhlo.sharding = "{devices=[2]0,0}"} : (tensor<6xf32>) -> tensor<6xf32>
    return %0 : tensor<6xf32>
  }
}

// -----
module attributes {mhlo.num_partitions = 2 : i32} {
  func.func @main(%x: tensor<6xf32>) -> tensor<6xf32> {
    // expected-error @+1 {{does not name each of 2 chips once}}
    %0 = stablehlo.custom_call @Sharding(%x) {mhlo.sharding = "{devices=[2]0,5}"} : (tensor<6xf32>) -> tensor<6xf32>
    return %0 : tensor<6xf32>
  }
}

// -----
module attributes {mhlo.num_partitions = 2 : i32} {
  func.func @main(%x: tensor<6xf32>) -> tensor<6xf32> {
    // expected-error @+1 {{is not a sharding}}
    %0 = stablehlo.custom_call @Sharding(%x) {mhlo.sharding = "{devices=[2]<=[3]}"} : (tensor<6xf32>) -> tensor<6xf32>
    return %0 : tensor<6xf32>
  }
}

// -----
module attributes {mhlo.num_partitions = 2 : i32} {
  func.func @main(%x: tensor<6xf32>) -> tensor<6xf32> {
    // expected-error @+1 {{is not a sharding}}
    %0 = stablehlo.custom_call @Sharding(%x) {mhlo.sharding = "{devices=[2]0,1,2}"} : (tensor<6xf32>) -> tensor<6xf32>
    return %0 : tensor<6xf32>
  }
}

// -----
module attributes {mhlo.num_partitions = 2 : i32} {
  func.func @main(%x: tensor<6xf32>) -> tensor<6xf32> {
    // expected-error @+1 {{is not a sharding}}
    %0 = stablehlo.custom_call @Sharding(%x) {mhlo.sharding = "{devices=[2"} : (tensor<6xf32>) -> tensor<6xf32>
    return %0 : tensor<6xf32>
  }
}

// -----
module attributes {mhlo.num_partitions = 2 : i32} {
  func.func @main(%x: tensor<6xf32>) -> tensor<6xf32> {
    // expected-error @+1 {{is not a sharding}}
    %0 = stablehlo.custom_call @Sharding(%x) {mhlo.sharding = "split"} : (tensor<6xf32>) -> tensor<6xf32>
    return %0 : tensor<6xf32>
  }
}
