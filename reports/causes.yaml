# The cells of published.yaml that differ from the paper, with the authors' choices put in.
name: causes
protocol: published
data_dir: ../data

models:
  - {name: uncarried_h, class: "variants.py:UncarriedH"}
  - {name: uncarried_o, class: "variants.py:UncarriedO"}
  - {name: one_relation, class: "variants.py:OneRelation"}
  - {name: own_reservoir, class: "variants.py:OwnReservoir"}

datasets:
  - name: twitter_tennis
    grids:
      uncarried_h: {lr: 0.01, weight_decay: 0.001}
      uncarried_o: {lr: 0.001, weight_decay: 0.001}
  - name: tennis_own_split
    from: twitter_tennis
    split: [0.7, 0.85]
    protocol: {split_rule: from_start}
    models: [own_reservoir]
  - name: bitcoin_alpha
    models: [uncarried_h, uncarried_o]
    grids:
      uncarried_h: {lr: 0.0001, weight_decay: 0.001}
      uncarried_o: {lr: 0.001, weight_decay: 0.0001}
