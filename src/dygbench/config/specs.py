"""The properties of each kind of data and each task. Code reads these, and compares no names."""

from dataclasses import dataclass
from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import AfterValidator
from pydantic_core import PydanticKnownError

from dygbench.config.training_options import LINK_LOSSES, REGRESSION_LOSSES
from dygbench.types import Kind, TaskName

if TYPE_CHECKING:
    from dygbench.tasks.definitions.base import TaskDefinition

_resolve_class = cache(resolve_name)


@dataclass(frozen=True)
class KindSpec:
    """A kind of dynamic graph.

    Attributes:
        label: The heading of its tables.
        is_stream: Whether it is a list of timed events, and not a sequence of steps.
        has_static_graph: Whether one graph serves all steps.
    """

    name: Kind
    label: str
    is_stream: bool = False
    has_static_graph: bool = False

    @property
    def has_snapshots(self) -> bool:
        """Whether each step has a graph of its own."""
        return not (self.is_stream or self.has_static_graph)

    def list_tasks(self) -> list[TaskName]:
        """The tasks that are defined on it. The first is the default."""
        return [task.name for task in TASK_SPECS.values() if self.name in task.kinds]


@dataclass(frozen=True)
class TaskSpec:
    """What is predicted.

    Attributes:
        label: Its name in captions.
        kinds: The kinds of data that it is defined on.
        metrics: What `select_by` may name. The first is the default.
        headline_metrics: The columns of the report's first table.
        definition: "module:Class" of its torch-free side, a `TaskDefinition`.
        objective: "module:Class" of its torch side: head, loss and predictions.
        lead: How many steps a target lies after its input.
        has_node_labels: Whether the targets are a column of the data, and not its links.
        has_classes: Whether that column holds class names, and not numbers.
        needs_node_embeddings: Whether an event model must define `embed_nodes`.
        losses: What the training option `loss` may name. The first is the default.
    """

    name: TaskName
    label: str
    kinds: tuple[Kind, ...]
    metrics: tuple[str, ...]
    headline_metrics: tuple[str, ...]
    definition: str
    objective: str
    lead: int = 1
    has_node_labels: bool = False
    has_classes: bool = False
    needs_node_embeddings: bool = False
    losses: tuple[str, ...] = ()

    @property
    def has_numeric_targets(self) -> bool:
        return self.has_node_labels and not self.has_classes

    def load_definition(self) -> TaskDefinition:
        """An instance of the class that `definition` names."""
        definition_class: type[TaskDefinition] = _resolve_class(self.definition)
        return definition_class(self)

    def load_objective_class(self) -> Any:
        """Import the class that `objective` names, and with it torch."""
        return _resolve_class(self.objective)


KIND_SPECS: dict[Kind, KindSpec] = {
    spec.name: spec
    for spec in (
        KindSpec("series", "Series", has_static_graph=True),
        KindSpec("snapshots", "Snapshots"),
        KindSpec("events", "Event streams", is_stream=True),
    )
}
TASK_SPECS: dict[TaskName, TaskSpec] = {
    spec.name: spec
    for spec in (
        TaskSpec(
            "link",
            "link prediction",
            kinds=("snapshots", "events"),
            metrics=("auroc", "ap", "f1", "accuracy", "balanced_accuracy"),
            headline_metrics=("auroc", "f1", "auroc_historical", "mrr"),
            definition="dygbench.tasks.definitions.links:LinkPredictionDefinition",
            objective="dygbench.tasks.links:LinkPrediction",
            losses=LINK_LOSSES,
        ),
        TaskSpec(
            "node_regression",
            "node regression",
            kinds=("series", "snapshots"),
            metrics=("mae", "mse", "rmse"),
            headline_metrics=("mae", "mse"),
            definition="dygbench.tasks.definitions.nodes:NodeRegressionDefinition",
            objective="dygbench.tasks.nodes:NodeRegression",
            has_node_labels=True,
            losses=REGRESSION_LOSSES,
        ),
        TaskSpec(
            "node_classification",
            "node classification",
            kinds=("snapshots",),
            metrics=("balanced_accuracy", "auroc", "ap", "f1", "accuracy"),
            headline_metrics=("balanced_accuracy", "auroc", "f1"),
            definition="dygbench.tasks.definitions.nodes:NodeClassificationDefinition",
            objective="dygbench.tasks.nodes:NodeClassification",
            lead=0,
            has_node_labels=True,
            has_classes=True,
        ),
        TaskSpec(
            "event_classification",
            "event classification",
            kinds=("events",),
            metrics=("auroc", "ap", "balanced_accuracy", "f1", "accuracy"),
            headline_metrics=("auroc", "ap", "balanced_accuracy"),
            definition="dygbench.tasks.definitions.events:EventClassificationDefinition",
            objective="dygbench.tasks.event_classification:EventClassification",
            lead=0,
            has_node_labels=True,
            has_classes=True,
            needs_node_embeddings=True,
        ),
    )
}


def _require_registered_task(name: str) -> str:
    if name not in TASK_SPECS:
        raise PydanticKnownError("literal_error", {"expected": " or ".join(map(repr, TASK_SPECS))})
    return name


# A settings field that accepts only the keys of `TASK_SPECS`.
RegisteredTaskName = Annotated[str, AfterValidator(_require_registered_task)]


class SpecAccessMixin:
    """For a class with the fields `kind` and `task`."""

    @property
    def kind_spec(self) -> KindSpec:
        return KIND_SPECS[self.kind]  # type: ignore[attr-defined]

    @property
    def task_spec(self) -> TaskSpec:
        return TASK_SPECS[self.task]  # type: ignore[attr-defined]

    @property
    def has_event_labels(self) -> bool:
        """Whether the targets are a column of the event table."""
        return self.kind_spec.is_stream and self.task_spec.has_node_labels
