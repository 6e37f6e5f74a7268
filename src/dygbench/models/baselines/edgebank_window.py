"""EdgeBank with a time window (Poursafaei et al., 2022): only recent pairs count."""

from dygbench.errors import StudyError
from dygbench.models.baselines.link_base import PairBaseline


class EdgeBankWindow(PairBaseline):
    """The window ends at the batch's start and lasts `window` times the training split."""

    label = "EdgeBank (window)"
    kinds = ("events",)
    tasks = ("link",)
    grid = {"window": [0.05, 0.2]}
    baseline = True

    def __init__(self, window: float) -> None:
        if not window > 0:
            raise StudyError(f"`window` must be above 0, not {window}.")
        self.window = window

    def get_first_valid_link(self, batch_index: int) -> int:
        events = self.links.data.events
        times = events.times
        length = self.window * events.training_duration * events.time_unit
        now = times[self.links.offsets[batch_index]]
        # A float query would convert and round all of `times`, so use their dtype.
        return int(times.searchsorted(now - times.dtype.type(min(length, now - times[0]))))
