# A character-level GPT for any text:  ttc train examples/nanogpt.yaml data.path=FILE
model:
  kind: gpt
  layers: 6
  heads: 6
  width: 384
  dropout: 0.2
  vocabulary_multiple: 32
data:
  path: tinyshakespeare.txt
  tokenizer: characters
  sequence: 128
loss: cross_entropy
optimizer:
  kind: adamw
  lr: 3e-4
  weight_decay: 0.01
batch: 4
accumulation: 4
steps: 300
validation:
  fraction: 0.1
  every: 50
checkpoint:
  every: 25
sample:
  tokens: 200
  temperature: 0.8
