# The configurations of the paper's Table X on PeMS-BAY, with one seed and few epochs for a CPU.
name: pems_bay
protocol: published
data_dir: ../data

models: [a3tgcn, dcrnn, gcrn_gru, gcrn_lstm, tgcn]
seeds: {assessment: 1}
training: {max_epochs: 70}

datasets:
  - name: pems_bay
    grids:
      a3tgcn: {dim: 8, lr: 0.001, weight_decay: 0.0001}
      dcrnn: {dim: 8, lr: 0.0001, weight_decay: 0.0001, k: 2}
      gcrn_gru: {dim: 8, lr: 0.0001, weight_decay: 0.0001, k: 2, normalization: none}
      gcrn_lstm: {dim: 8, lr: 0.0001, weight_decay: 0.0001, k: 3, normalization: rw}
      tgcn: {dim: 8, lr: 0.0001, weight_decay: 0.0001}

# The paper's scores are also shown for a copy of the file; the caption then says so.
report: {compare_unverified: true}
