"""CTDNE (Nguyen et al., "Continuous-Time Dynamic Network Embeddings", WWW 2018 companion)."""

from typing import get_args

from torch import Tensor, nn

from dygbench.errors import ModelError
from dygbench.loaders.link_history import LinkHistory
from dygbench.loaders.walks import TimeBias, sample_temporal_walks
from dygbench.models.blocks.limits import require_at_least
from dygbench.models.blocks.skip_gram import check_corpus_size, train_skip_gram


class CTDNE(nn.Module):
    """Skip-gram on walks that follow events in time order, regardless of their direction.

    `start_bias` weights a walk's first event, and `step_bias` each further one: "uniform", "linear"
    in the rank of its time (Eq. 32), or "exponential" in that time (Eq. 31).

    Departures: it is fitted anew at each cut, on earlier events only, and the head reads what a
    rotation preserves. It draws `walks` walks per node and keeps those shorter than the window,
    where the paper draws until it has enough full windows, which sparse or tied events may never
    give. An exponential bias has the rate `forgetting` over the history's duration, not 1 per unit
    of time. A step favors the soonest events, whereas Eq. 31 as printed favors the latest.
    """

    label = "CTDNE"
    kinds = ("events",)
    tasks = ("link",)
    grid = {
        "lr": [1e-2],
        "weight_decay": [1e-4],
        "dim": [128],
        "walks": [10],
        "length": [80],
        "window": [10],
        "start_bias": ["uniform", "exponential"],
        "step_bias": ["uniform"],
        "forgetting": [10],
        "refit_every": [0.05],
    }

    def __init__(
        self,
        nodes: int,
        dim: int,
        walks: int,
        length: int,
        window: int,
        start_bias: TimeBias,
        step_bias: TimeBias,
        forgetting: float,
        refit_every: float,
    ) -> None:
        super().__init__()
        require_at_least(self.label, 1, dim=dim, walks=walks, window=window)
        require_at_least(self.label, 2, length=length)
        check_corpus_size(self.label, nodes * walks * length)
        if not {start_bias, step_bias} <= {*get_args(TimeBias.__value__)} or forgetting < 0:
            raise ModelError(
                "CTDNE: `start_bias` and `step_bias` must be uniform, linear or exponential, and "
                f"`forgetting` at least 0, not {start_bias}, {step_bias} and {forgetting}."
            )
        self.dim, self.walks, self.length, self.window = dim, walks, length, window
        self.start_bias, self.step_bias, self.forgetting = start_bias, step_bias, forgetting
        self.refit_every = refit_every

    def refit(self, history: LinkHistory, previous: Tensor | None) -> Tensor:
        num_walks = self.walks * history.num_nodes
        walks = sample_temporal_walks(
            history, num_walks, self.length, self.start_bias, self.step_bias, self.forgetting
        )
        return train_skip_gram(walks, history.num_nodes, self.dim, self.window)
