# The configurations that Gravina and Bacciu selected (Tables X to XII), without the search.
name: paper_selected
protocol: published
data_dir: ../data

models: [
  a3tgcn, dcrnn, gcrn_gru, gcrn_lstm, tgcn,
  dyngesn, evolvegcn_h, evolvegcn_o, gclstm, lrgcn,
  edgebank, jodie, dyrep, tgat, tgn,
]

seeds: {selection: 5, assessment: 5}
training: {max_epochs: 1000, patience: 50}

datasets:
  - name: montevideo
    grids:
      a3tgcn: {dim: 8, lr: 0.01, weight_decay: 0.001}
      dcrnn: {dim: 8, lr: 0.01, weight_decay: 0.001, k: 1}
      gcrn_gru: {dim: 8, lr: 0.01, weight_decay: 0.001, k: 3, normalization: none}
      gcrn_lstm: {dim: 8, lr: 0.01, weight_decay: 0.0001, k: 3, normalization: none}
      tgcn: {dim: 8, lr: 0.01, weight_decay: 0.001}
  - name: metr_la
    grids:
      a3tgcn: {dim: 8, lr: 0.001, weight_decay: 0.001}
      dcrnn: {dim: 8, lr: 0.001, weight_decay: 0.001, k: 2}
      gcrn_gru: {dim: 8, lr: 0.001, weight_decay: 0.001, k: 3, normalization: none}
      gcrn_lstm: {dim: 8, lr: 0.001, weight_decay: 0.001, k: 3, normalization: sym}
      tgcn: {dim: 8, lr: 0.001, weight_decay: 0.0001}
  - name: pems_bay
    grids:
      a3tgcn: {dim: 8, lr: 0.001, weight_decay: 0.0001}
      dcrnn: {dim: 8, lr: 0.0001, weight_decay: 0.0001, k: 2}
      gcrn_gru: {dim: 8, lr: 0.0001, weight_decay: 0.0001, k: 2, normalization: none}
      gcrn_lstm: {dim: 8, lr: 0.0001, weight_decay: 0.0001, k: 3, normalization: rw}
      tgcn: {dim: 8, lr: 0.0001, weight_decay: 0.0001}
  - name: traffic
    grids:
      a3tgcn: {dim: 8, lr: 0.01, weight_decay: 0.0001}
      dcrnn: {dim: 8, lr: 0.001, weight_decay: 0.001, k: 3}
      gcrn_gru: {dim: 8, lr: 0.01, weight_decay: 0.0001, k: 2, normalization: sym}
      gcrn_lstm: {dim: 8, lr: 0.01, weight_decay: 0.001, k: 2, normalization: sym}
      tgcn: {dim: 8, lr: 0.01, weight_decay: 0.0001}
  - name: twitter_tennis
    grids:
      dyngesn: {dim: 32, lr: 0.01, weight_decay: 0.001, sigma: 0.9, leakage: 0.5}
      evolvegcn_h: {dim: 8, lr: 0.01, weight_decay: 0.001, normalization: none}
      evolvegcn_o: {dim: 32, lr: 0.001, weight_decay: 0.001, normalization: none}
      gclstm: {dim: 32, lr: 0.01, weight_decay: 0.0001, k: 2, normalization: none}
      lrgcn: {dim: 32, lr: 0.01, weight_decay: 0.0001, bases: null}
  - name: elliptic
    grids:
      dyngesn: {dim: 8, lr: 0.01, weight_decay: 0.0001, sigma: 0.1, leakage: 0.9}
      evolvegcn_h: {dim: 32, lr: 0.0001, weight_decay: 0.0001, normalization: sym}
      evolvegcn_o: {dim: 16, lr: 0.0001, weight_decay: 0.001, normalization: sym}
      gclstm: {dim: 8, lr: 0.0001, weight_decay: 0.0001, k: 1, normalization: none}
      lrgcn: {dim: 8, lr: 0.0001, weight_decay: 0.0001, bases: 10}
  - name: as_733
    grids:
      dyngesn: {dim: 32, lr: 0.01, weight_decay: 0.0001, sigma: 0.9, leakage: 0.5}
      evolvegcn_h: {dim: 32, lr: 0.001, weight_decay: 0.001, normalization: none}
      evolvegcn_o: {dim: 16, lr: 0.001, weight_decay: 0.0001, normalization: none}
      gclstm: {dim: 32, lr: 0.01, weight_decay: 0.001, k: 2, normalization: sym}
      lrgcn: {dim: 32, lr: 0.001, weight_decay: 0.001, bases: 10}
  - name: bitcoin_alpha
    grids:
      dyngesn: {dim: 32, lr: 0.01, weight_decay: 0.0001, sigma: 0.9, leakage: 0.1}
      evolvegcn_h: {dim: 32, lr: 0.0001, weight_decay: 0.001, normalization: none}
      evolvegcn_o: {dim: 16, lr: 0.001, weight_decay: 0.0001, normalization: none}
      gclstm: {dim: 16, lr: 0.01, weight_decay: 0.0001, k: 3, normalization: none}
      lrgcn: {dim: 32, lr: 0.01, weight_decay: 0.0001, bases: 10}
  - name: wikipedia
    grids:
      dyrep: {dim: 96, lr: 0.001, weight_decay: 0.0001}
      jodie: {dim: 96, lr: 0.0001, weight_decay: 0.00001}
      tgat: {dim: 96, lr: 0.001, weight_decay: 0.0001, layers: 3, gnn_ratio: 1}
      tgn: {dim: 96, lr: 0.001, weight_decay: 0.00001, layers: 3, gnn_ratio: 0.5}
  - name: reddit
    grids:
      dyrep: {dim: 96, lr: 0.0001, weight_decay: 0.0001}
      jodie: {dim: 96, lr: 0.0001, weight_decay: 0.00001}
      tgat: {dim: 96, lr: 0.001, weight_decay: 0.0001, layers: 3, gnn_ratio: 1}
      tgn: {dim: 96, lr: 0.001, weight_decay: 0.00001, layers: 1, gnn_ratio: 1}
  - name: lastfm
    grids:
      dyrep: {dim: 96, lr: 0.0001, weight_decay: 0.0001}
      jodie: {dim: 32, lr: 0.0001, weight_decay: 0.00001}
      # `dim` is as printed, although 48 is not in the grid of Table V.
      tgat: {dim: 48, lr: 0.0001, weight_decay: 0.0001, layers: 3, gnn_ratio: 1}
      tgn: {dim: 32, lr: 0.001, weight_decay: 0.00001, layers: 3, gnn_ratio: 0.5}
