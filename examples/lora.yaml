# Adapts a pretrained model to any text:  ttc train examples/lora.yaml data.path=FILE
model:
  kind: pretrained
  name: HuggingFaceTB/SmolLM2-135M-Instruct
lora:
  rank: 8
  alpha: 16
  layers: [query, value]
data:
  path: tinyshakespeare.txt
  sequence: 128
precision: bfloat16
optimizer:
  lr: 1e-3
batch: 2
steps: 100
validation:
  every: 50
sample:
  tokens: 40
