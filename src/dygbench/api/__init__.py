"""Training and running studies from Python, with results as data frames."""

from dygbench.api.fitting import fit
from dygbench.api.results import Results
from dygbench.api.trained import TrainedModel
from dygbench.api.workflow import run

__all__ = ["Results", "TrainedModel", "fit", "run"]
