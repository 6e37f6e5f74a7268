"""The model configurations that the paper selected, at which the speed benchmarks run."""


def make_series_row(dcrnn_k, lstm_normalization):
    return {
        "a3tgcn": {"dim": 8, "periods": 1},
        "dcrnn": {"dim": 8, "k": dcrnn_k},
        "gcrn_gru": {"dim": 8, "k": 3, "normalization": "none"},
        "gcrn_lstm": {"dim": 8, "k": 3, "normalization": lstm_normalization},
        "tgcn": {"dim": 8},
    }


def make_snapshot_row(leakage, h_dim, o_dim, gclstm, bases):
    return {
        "dyngesn": {"dim": 32, "sigma": 0.9, "leakage": leakage},
        "evolvegcn_h": {"dim": h_dim, "normalization": "none"},
        "evolvegcn_o": {"dim": o_dim, "normalization": "none"},
        "gclstm": dict(zip(("dim", "k", "normalization"), gclstm, strict=True)),
        "lrgcn": {"dim": 32, "bases": bases},
    }


EVENT_ROW = {
    "jodie": {"dim": 96},
    "dyrep": {"dim": 96, "neighbors": 5},
    "tgat": {"dim": 96, "layers": 3, "gnn_ratio": 1, "neighbors": 5},
    "tgn": {"dim": 96, "layers": 3, "gnn_ratio": 0.5, "neighbors": 5},
}

# Tables X to XII. Los-loop takes METR-LA's row, and UCI takes Wikipedia's.
SELECTED = {
    "series": {"montevideo": make_series_row(1, "none"), "los_loop": make_series_row(2, "sym")},
    "snapshots": {
        "twitter_tennis": make_snapshot_row(0.5, 8, 32, (32, 2, "none"), None),
        "bitcoin_alpha": make_snapshot_row(0.1, 32, 16, (16, 3, "none"), 10),
        "as_733": make_snapshot_row(0.5, 32, 16, (32, 2, "sym"), 10),
    },
    "events": {"wikipedia": EVENT_ROW, "uci_messages": EVENT_ROW},
}
