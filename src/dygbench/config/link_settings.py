"""The rules that tie a data set's `select_by` to the link settings of its protocol."""

from dygbench.config.protocol import ProtocolConfig
from dygbench.config.specs import KindSpec, TaskSpec
from dygbench.config.validation import make_unknown_name_error
from dygbench.errors import StudyError

RANK_METRIC = "mrr"
JOINT_METRICS = ("ap", "auroc")  # `joint_stopping` requires both to improve


def resolve_selection_metric(
    location: str, select_by: str | None, task: TaskSpec, protocol: ProtocolConfig
) -> str:
    """`select_by`, or the default of `task` under `protocol`."""
    metrics = _list_selection_metrics(task, protocol)
    if select_by == RANK_METRIC and RANK_METRIC not in metrics and not task.has_node_labels:
        raise StudyError(
            f"{location}.select_by: this protocol computes no {RANK_METRIC}. Use `standard` or "
            "`tgb`, with `hard_negatives: true`."
        )
    if select_by not in (None, *metrics):
        raise make_unknown_name_error(
            f"{location}.select_by", f"metric for {task.name}", select_by, metrics
        )
    return select_by or metrics[0]


def check_link_settings(location: str, kind: KindSpec, protocol: ProtocolConfig) -> None:
    """Raise `StudyError` if the link settings of `protocol` conflict with `kind` or each other."""
    if protocol.event_negatives in ("dyglib", "tgb") and not kind.is_stream:
        raise StudyError(
            f"{location}: the protocol `{protocol.event_negatives}` is for events, not "
            f"{kind.name}. Give this data set its own `protocol`, such as standard."
        )
    for name in ("held_out_share", "batch_average"):
        if getattr(protocol, name) and protocol.event_negatives != "dyglib":
            raise StudyError(
                f"{location}: the protocol's `{name}` needs `event_negatives: dyglib`."
            )


def _list_selection_metrics(task: TaskSpec, protocol: ProtocolConfig) -> tuple[str, ...]:
    """The first is the default."""
    if task.has_node_labels:
        return task.metrics
    if protocol.event_negatives == "dyglib" or protocol.joint_stopping:
        return JOINT_METRICS
    if not protocol.hard_negatives:
        return task.metrics
    is_default = protocol.event_negatives == "tgb"
    return (RANK_METRIC, *task.metrics) if is_default else (*task.metrics, RANK_METRIC)
