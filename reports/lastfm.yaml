# The configurations of the paper's Table XII on LastFM, with one seed and few epochs for a CPU.
name: lastfm
protocol: published
data_dir: ../data

models: [jodie, dyrep, tgat, tgn]
seeds: {selection: 1, assessment: 1}
training: {max_epochs: 6}

datasets:
  - name: lastfm
    grids:
      dyrep: {dim: 96, lr: 0.0001, weight_decay: 0.0001}
      jodie: {dim: 32, lr: 0.0001, weight_decay: 0.00001}
      # As printed, although Table V's grid has no dim of 48.
      tgat: {dim: 48, lr: 0.0001, weight_decay: 0.0001, layers: 3, gnn_ratio: 1}
      tgn: {dim: 32, lr: 0.001, weight_decay: 0.00001, layers: 3, gnn_ratio: 0.5}

# The paper's scores are also shown for a copy of the file; the caption then says so.
report: {compare_unverified: true}
