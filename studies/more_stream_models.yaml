# CAW, GraphMixer and TPNet on the UCI messages, at two batch sizes. A batch is scored before the model
# sees any of it, so the smaller size is easier, and closer to the protocol of these models' papers.
name: more_stream_models
protocol: {base: standard, hard_negatives: false}
data_dir: ../data

datasets:
  - {name: uci_32, from: uci_messages, select_by: ap, protocol: {batch_size: 32}}
  - {name: uci_256, from: uci_messages, select_by: ap}

models: [caw, graphmixer, tpnet]

grids:
  caw: {hops: [1], lr: [0.003]}
  graphmixer: {dim: [32], layers: [1], lr: [0.003]}
  tpnet: {forgetting: [10], lr: [0.003]}

training: {max_epochs: 4, patience: 4}
