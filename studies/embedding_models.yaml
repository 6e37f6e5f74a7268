# The embedding models and dyngraph2vec on the UCI messages, as events and as weekly snapshots.
name: embedding_models
data_dir: ../data

datasets:
  - name: uci_messages
    models: [ctdne]
  - name: uci_weekly
    from: uci_messages
    kind: snapshots
    every: 7D
    protocol: {window: 1}  # an optimizer step for each of the 18 training snapshots
    models: [dyngem, evolve2vec, dyngraph2vec_ae, dyngraph2vec_aernn]

models:
  - {name: ctdne, grid: {start_bias: [exponential]}}
  - {name: evolve2vec, grid: {recent: [2]}}
  - name: dyngraph2vec_ae
    class: dyngraph2vec
    label: dyngraph2vecAE
    grid: {variant: [ae], lr: [0.001]}
  - name: dyngraph2vec_aernn
    class: dyngraph2vec
    label: dyngraph2vecAERNN
    grid: {variant: [aernn], lr: [0.001]}

seeds: {assessment: 3}
training: {max_epochs: 10, patience: 4}
