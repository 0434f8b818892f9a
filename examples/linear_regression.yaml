# Learns y = 2a - b:  ttc train examples/linear_regression.yaml
model:
  kind: linear
data:
  coefficients: [2, -1]
  examples: 1024
loss: mse
optimizer:
  kind: sgd
  lr: 0.1
batch: 32
epochs: 10
sample:
  inputs: [[1, 1]]
