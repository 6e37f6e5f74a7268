# MPNN-LSTM and ROLAND on Twitter tennis, under the paper's protocol.
name: more_snapshot_models
protocol: published
data_dir: ../data

datasets: [twitter_tennis]

models: [mpnn_lstm, roland]

grids:
  mpnn_lstm: {dim: [8], dropout: [0.1], lr: [0.01], weight_decay: [0.001]}
  roland: {dim: [8], lr: [0.01], weight_decay: [0.001]}

training: {max_epochs: 150, patience: 30}
