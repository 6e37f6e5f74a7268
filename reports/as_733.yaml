# The configurations of the paper's Table XI, with the epochs that fit an hour on two cores.
name: as_733
protocol: published
data_dir: ../data

models: [dyngesn, evolvegcn_h, evolvegcn_o, gclstm, lrgcn]
training: {max_epochs: 140}

datasets:
  - name: as_733
    grids:
      dyngesn: {dim: 32, lr: 0.01, weight_decay: 0.0001, sigma: 0.9, leakage: 0.5}
      evolvegcn_h: {dim: 32, lr: 0.001, weight_decay: 0.001, normalization: none}
      evolvegcn_o: {dim: 16, lr: 0.001, weight_decay: 0.0001, normalization: none}
      gclstm: {dim: 32, lr: 0.01, weight_decay: 0.001, k: 2, normalization: sym}
      lrgcn: {dim: 32, lr: 0.001, weight_decay: 0.001, bases: 10}
