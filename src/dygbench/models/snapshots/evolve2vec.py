"""Evolve2Vec (Bastas et al., "evolve2vec: Learning Network Representations Using Temporal
Unfolding", MMM 2019)."""

from torch import Tensor, nn

from dygbench.loaders.link_history import LinkHistory
from dygbench.loaders.walks import sample_snapshot_walks
from dygbench.models.blocks.limits import require_at_least
from dygbench.models.blocks.skip_gram import check_corpus_size, train_skip_gram


class Evolve2Vec(nn.Module):
    """Skip-gram on walks that take `length` steps in the union of the older snapshots, and then
    one step or one wait in each of the `recent` latest. With `recent` 0 it is DeepWalk.

    It follows the survey's description, which gives no hyperparameters. Our choices: a wait takes
    a position in the window and forms no pair; a dead end in the union ends that phase; edge
    weights are ignored.

    Departures: it is fitted anew at each cut, on earlier snapshots only, and the head reads what a
    rotation preserves. Walks start at every node, not only at those with an outgoing edge in the
    union, so that the nodes of the recent snapshots are embedded too.
    """

    label = "Evolve2Vec"
    kinds = ("snapshots",)
    tasks = ("link",)
    grid = {
        "lr": [1e-2],
        "weight_decay": [1e-4],
        "dim": [128],
        "walks": [10],
        "length": [10],
        "window": [10],
        "recent": [2, 8],
        "refit_every": [0.05],
    }

    def __init__(
        self,
        nodes: int,
        dim: int,
        walks: int,
        length: int,
        window: int,
        recent: int,
        refit_every: float,
    ) -> None:
        super().__init__()
        require_at_least(self.label, 1, dim=dim, walks=walks, length=length, window=window)
        require_at_least(self.label, 0, recent=recent)
        check_corpus_size(self.label, nodes * walks * (1 + length + recent))
        self.dim, self.walks, self.length, self.window = dim, walks, length, window
        self.recent, self.refit_every = recent, refit_every

    def refit(self, history: LinkHistory, previous: Tensor | None) -> Tensor:
        walks = sample_snapshot_walks(history, self.walks, self.length, self.recent)
        return train_skip_gram(walks, history.num_nodes, self.dim, self.window)
