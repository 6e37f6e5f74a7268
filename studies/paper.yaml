# Gravina and Bacciu's full benchmark. Each model's default grid is the paper's (Tables I, III and V).
# It needs a cluster; paper_selected.yaml skips the search.
name: paper
protocol: published
data_dir: ../data

datasets: [
  montevideo, metr_la, pems_bay, traffic,
  twitter_tennis, elliptic, as_733, bitcoin_alpha,
  wikipedia, reddit, lastfm,
]

models: [
  a3tgcn, dcrnn, gcrn_gru, gcrn_lstm, tgcn,
  dyngesn, evolvegcn_h, evolvegcn_o, gclstm, lrgcn,
  edgebank, jodie, dyrep, tgat, tgn,
]

seeds: {selection: 5, assessment: 5}
training: {max_epochs: 1000, patience: 50}
