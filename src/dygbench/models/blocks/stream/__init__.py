"""The layers that event models share, each defined in plain autograd."""

from dygbench.models.blocks.stream.attention import TemporalAttention
from dygbench.models.blocks.stream.hops import hops
from dygbench.models.blocks.stream.memory import GRUMemory, RNNMemory
from dygbench.models.blocks.stream.score import LinkScore
from dygbench.models.blocks.stream.time_code import TimeCode

__all__ = ["GRUMemory", "LinkScore", "RNNMemory", "TemporalAttention", "TimeCode", "hops"]
