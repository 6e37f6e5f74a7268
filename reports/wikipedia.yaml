# The configurations of the paper's Table XII, with the epochs that fit an hour on two cores.
name: wikipedia
protocol: published

models: [jodie, dyrep, tgat, tgn]
training: {max_epochs: 55}

datasets:
  - name: wikipedia_no_features
    kind: events
    path: ../data/wikipedia/wikipedia_no_features.csv.gz
    bipartite: true
    grids:
      dyrep: {dim: 96, lr: 0.001, weight_decay: 0.0001}
      jodie: {dim: 96, lr: 0.0001, weight_decay: 0.00001}
      tgat: {dim: 96, lr: 0.001, weight_decay: 0.0001, layers: 3, gnn_ratio: 1}
      tgn: {dim: 96, lr: 0.001, weight_decay: 0.00001, layers: 3, gnn_ratio: 0.5}
