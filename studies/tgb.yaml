# The Temporal Graph Benchmark (Huang et al., NeurIPS 2023) on Wikipedia, with the configuration of
# its TGN example and both of its EdgeBank variants. Any other `tgbl_` data set can be listed too.
name: tgb
protocol: tgb
data_dir: ../data

datasets: [tgbl_wiki]

models:
  - name: tgn
    grid: {dim: 100, layers: 1, gnn_ratio: 1, neighbors: 10, lr: 0.0001, weight_decay: 0}
  - {name: edgebank_duration, class: edgebank, label: EdgeBank (TGB's window), grid: {memory: duration}}

training: {max_epochs: 30, patience: 5}
