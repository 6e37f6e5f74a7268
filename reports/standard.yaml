# The configurations of published.yaml under the leak-free protocol.
name: standard
protocol: standard
data_dir: ../data

models: [
  a3tgcn, dcrnn, gcrn_gru, gcrn_lstm, tgcn,
  dyngesn, evolvegcn_h, evolvegcn_o, gclstm, lrgcn,
]

datasets:
  - name: montevideo
    grids:
      a3tgcn: {dim: 8, lr: 0.01, weight_decay: 0.001}
      dcrnn: {dim: 8, lr: 0.01, weight_decay: 0.001, k: 1}
      gcrn_gru: {dim: 8, lr: 0.01, weight_decay: 0.001, k: 3, normalization: none}
      gcrn_lstm: {dim: 8, lr: 0.01, weight_decay: 0.0001, k: 3, normalization: none}
      tgcn: {dim: 8, lr: 0.01, weight_decay: 0.001}
  - name: twitter_tennis
    grids:
      dyngesn: {dim: 32, lr: 0.01, weight_decay: 0.001, sigma: 0.9, leakage: 0.5}
      evolvegcn_h: {dim: 8, lr: 0.01, weight_decay: 0.001, normalization: none}
      evolvegcn_o: {dim: 32, lr: 0.001, weight_decay: 0.001, normalization: none}
      gclstm: {dim: 32, lr: 0.01, weight_decay: 0.0001, k: 2, normalization: none}
      lrgcn: {dim: 32, lr: 0.01, weight_decay: 0.0001, bases: null}
