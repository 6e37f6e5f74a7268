# Traffic forecasting under the `standard` protocol: predict the next hour from the previous one. The
# report has masked MAE, RMSE and MAPE per step and overall. To compare with published figures, use
# traffic_protocol.yaml.
name: traffic
data_dir: ../data

# metr_la, pems_bay, pems04 and the other road networks of `dygbench list` take the same settings.
datasets:
  - {name: los_loop, lags: 12, horizon: 12, clock: time_of_day}

models: [stgcn, astgcn, sgp]

# One configuration per model, so that a seed takes minutes on one core.
grids:
  stgcn: {dim: [32], k: [3], lr: [0.003]}
  astgcn: {dim: [16], lr: [0.003]}
  sgp: {dim: [32], lr: [0.003]}

training: {max_epochs: 20, patience: 5}
