# CTAN, DyGFormer, NeurTW, PINT and StreamGNN on the UCI messages. With one small configuration each
# and few epochs, the study takes about 15 CPU minutes.
name: more_event_models
protocol: {base: standard, hard_negatives: false}
data_dir: ../data

datasets: [uci_messages]

models:
  - {name: streamgnn, grid: {dim: [32], lr: [0.001]}, training: {max_epochs: 12}}
  - {name: ctan, grid: {dim: [32], layers: [3], lr: [0.003]}, training: {max_epochs: 10}}
  - {name: pint, grid: {layers: [2], lr: [0.01]}, training: {max_epochs: 4}}
  - {name: dygformer, grid: {lr: [0.003]}, training: {max_epochs: 2}}
  - {name: neurtw, grid: {lr: [0.003]}, training: {max_epochs: 3}}

seeds: {selection: 1, assessment: 3}
