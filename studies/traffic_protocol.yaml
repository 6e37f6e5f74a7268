# The four standard traffic benchmarks under DCRNN's protocol: see docs/traffic-protocol.md.
# The models' defaults are their authors' sizes, batches, clipping and schedules. It needs a GPU.
name: traffic_protocol
protocol: traffic
data_dir: ../data

models: [stid, graph_wavenet, agcrn]
grids:
  graph_wavenet: {lr: 0.001}
  agcrn: {units: 10}

datasets:
  - metr_la
  - pems_bay
  - pems04
  - {name: pems08, grids: {agcrn: {units: 2}}}

training: {max_epochs: 100, patience: 100}

report:
  tables:
    - name: overall
      caption: Test errors over all 12 steps; MAPE is in %.
      models: [last_value, graph_wavenet, agcrn, stid, staeformer]
      metrics: [mae, rmse, mape]
      published: true
