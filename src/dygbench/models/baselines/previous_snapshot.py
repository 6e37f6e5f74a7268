"""The next snapshot has the edges of this one."""

from dygbench.data.prepared import PreparedData
from dygbench.models.baselines.link_base import PairBaseline


class PreviousSnapshot(PairBaseline):
    label = "Previous snapshot"
    kinds = ("snapshots",)
    tasks = ("link",)
    baseline = True

    def count_input_steps(self, data: PreparedData) -> int:
        return 1

    def get_first_valid_link(self, batch_index: int) -> int:
        return int(self.links.offsets[batch_index - 1])
