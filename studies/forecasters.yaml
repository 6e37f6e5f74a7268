# Graph WaveNet, STID and AGCRN on the task of traffic.yaml, reduced to run in minutes on one core.
# Remove `grids` and `training` to use the authors' model sizes and batches of 64.
name: forecasters
data_dir: ../data

datasets:
  - {name: los_loop, lags: 12, horizon: 12, clock: time_of_day}

models:
  - {name: stid, training: {max_epochs: 15}}
  - {name: graph_wavenet, training: {max_epochs: 5, batch_size: 16}}
  - {name: agcrn, training: {max_epochs: 10, batch_size: 16}}

grids:
  graph_wavenet: {dim: [16], lr: [0.003]}
  agcrn: {dim: [16], units: [10], lr: [0.01]}

seeds: {assessment: 3}
