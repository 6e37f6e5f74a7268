# The default study: the paper's 15 models on data that ships with the package. The grids and epochs
# are reduced so that it finishes in minutes; studies/paper.yaml has the full ones.
name: default

datasets:
  - name: bixi
    training: {max_epochs: 60, patience: 20}
  - name: uci_daily
    from: uci_sample
    kind: snapshots
    every: 1D
    training: {max_epochs: 12, patience: 6}
  - name: uci_sample
    first: 15000
    training: {max_epochs: 6, patience: 3}

models:
  - a3tgcn
  - dcrnn
  - gcrn_gru
  - gcrn_lstm
  - tgcn
  - dyngesn
  - evolvegcn_h
  - evolvegcn_o
  - gclstm
  - lrgcn
  - edgebank
  - jodie
  - dyrep
  - tgat
  - tgn

grids:
  a3tgcn: {dim: [8], lr: [0.03, 0.01], weight_decay: [0.0001]}
  dcrnn: {dim: [8], lr: [0.03, 0.01], weight_decay: [0.0001], k: [2]}
  gcrn_gru: {dim: [8], lr: [0.03, 0.01], weight_decay: [0.0001], k: [2], normalization: [sym]}
  gcrn_lstm: {dim: [8], lr: [0.03, 0.01], weight_decay: [0.0001], k: [2], normalization: [sym]}
  tgcn: {dim: [8], lr: [0.03, 0.01], weight_decay: [0.0001]}
  dyngesn: {dim: [8], lr: [0.03, 0.01], weight_decay: [0.0001], leakage: [0.5], sigma: [0.9]}
  evolvegcn_h: {dim: [8], lr: [0.03, 0.01], weight_decay: [0.0001], normalization: [sym]}
  evolvegcn_o: {dim: [8], lr: [0.03, 0.01], weight_decay: [0.0001], normalization: [sym]}
  gclstm: {dim: [8], lr: [0.03, 0.01], weight_decay: [0.0001], k: [2], normalization: [sym]}
  lrgcn: {dim: [8], lr: [0.03, 0.01], weight_decay: [0.0001], bases: [null]}
  jodie: {dim: [32], lr: [0.01, 0.003], weight_decay: [0.0001]}
  dyrep: {dim: [32], lr: [0.01, 0.003], weight_decay: [0.0001]}
  tgat: {dim: [32], lr: [0.01, 0.003], weight_decay: [0.0001], layers: [1], gnn_ratio: [0.5]}
  tgn: {dim: [32], lr: [0.01, 0.003], weight_decay: [0.0001], layers: [1], gnn_ratio: [0.5]}

seeds: {selection: 2, assessment: 5}
