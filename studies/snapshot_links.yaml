# Link prediction with DyGrAE on Bitcoin-alpha, at one configuration.
name: snapshot_links
data_dir: ../data

datasets: [bitcoin_alpha]

models: [dygrae]

grids:
  dygrae: {dim: [16], layers: [1], lr: [0.01], weight_decay: [0.0001]}

training: {max_epochs: 40, patience: 10}
seeds: {assessment: 3}
