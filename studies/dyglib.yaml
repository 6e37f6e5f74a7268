# DyGLib's benchmark (Yu et al., NeurIPS 2023) on UCI, Enron and Wikipedia, with the configurations
# published there and for TPNet (Lu et al., NeurIPS 2024). It needs a GPU. docs/link-protocols.md
# lists the differences from the published setup.
name: dyglib
protocol: dyglib
data_dir: ../data

datasets:
  - name: dyglib_uci
    grids:
      edgebank: {memory: all, historical_memory: window, inductive_memory: interval}
      caw: {walks: 64, forgetting: 3.8}
      tpnet: {forgetting: 0.38}
  - name: dyglib_enron
    grids:
      edgebank: {memory: window, historical_memory: interval, inductive_memory: frequent}
      caw: {forgetting: 84}
      dygformer: {neighbors: 255, patch_size: 8}
      tpnet: {forgetting: 84}
  - name: dyglib_wikipedia
    grids:
      edgebank: {memory: all, historical_memory: frequent, inductive_memory: frequent}
      caw: {forgetting: 1.9}
      graphmixer: {neighbors: 30}
      tpnet: {forgetting: 1.9}

models: [jodie, dyrep, tgat, tgn, caw, graphmixer, dygformer, tpnet]

# `forgetting`, above, is the published decay per second times the training split's duration.
grids:
  jodie: {dim: 172, lr: 0.0001, weight_decay: 0}
  dyrep: {dim: 172, neighbors: 10, lr: 0.0001, weight_decay: 0}
  tgat: {dim: 172, layers: 2, gnn_ratio: 1, neighbors: 20, lr: 0.0001, weight_decay: 0}
  tgn: {dim: 172, layers: 1, gnn_ratio: 1, neighbors: 10, lr: 0.0001, weight_decay: 0}
  caw: {dim: 172, walks: 32, hops: 1, neighbors: 256, lr: 0.0001, weight_decay: 0}
  graphmixer: {dim: 172, layers: 2, neighbors: 20, lr: 0.0001, weight_decay: 0}
  dygformer: {dim: 200, layers: 2, neighbors: 31, patch_size: 1, lr: 0.0001, weight_decay: 0}
  tpnet: {dim: 172, layers: 2, neighbors: 20, hops: 3, lr: 0.0001, weight_decay: 0}

training: {max_epochs: 100, patience: 20}
