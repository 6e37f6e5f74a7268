"""A model's declaration: class attributes that are read from source, so torch stays unloaded."""

import ast
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, NonNegativeFloat

from dygbench.config.inheritance import BaseClassResolver, ClassDefinition
from dygbench.config.signature import ClassOutline, ModelSignature, build_signature
from dygbench.config.specs import TASK_SPECS, RegisteredTaskName
from dygbench.config.training_options import OPTION_NAMES
from dygbench.errors import StudyError
from dygbench.types import FrozenModel, Grid, Kind, ModelConfig, TaskName
from dygbench.utils.files import PACKAGE_DIRECTORY

MODELS_DIRECTORY = PACKAGE_DIRECTORY / "models"
# A subclass is another model: it has its own name in tables, and runs only if a study lists it.
_NOT_INHERITED = ("label", "baseline")
NEEDS_GRAPH = "needs a graph, and the series has none; set `edges` or `graph: correlation`"


class ModelDeclaration(FrozenModel):
    """The class attributes that a model may set, each to a literal.

    Attributes:
        label: The name in tables.
        grid: The default values of each hyperparameter.
        published_grid: The hyperparameters that the paper ran with other values.
        irrelevant: For a hyperparameter, the values of others under which it has no effect.
        training_defaults: Keys of a study's `training`, which the study overrides.
        rule: Whether the model is computed with no optimizer and no epochs.
        seeded: Whether such a model draws random numbers, and so runs once per seed.
        baseline: Whether it runs on every data set of its kinds and tasks without being listed.
        uses: The inputs that it reads and trained models do not.
        query_history: Whether an event model limits its history to each query's own time, so that
            `history: query` may give it the earlier events of the batch that it scores.
        needs_graph: Whether it cannot run on a series without a graph. By default, that holds
            for a trained model whose `forward` receives the graph.
        extra_bytes: The memory that a job needs beyond the usual estimate, as the coefficients of
            a polynomial in the number of nodes, by ascending power.
    """

    label: str = ""
    kinds: tuple[Kind, ...] = ()
    tasks: tuple[RegisteredTaskName, ...] = Field(default_factory=lambda: tuple(TASK_SPECS))
    grid: Grid = {}
    published_grid: Grid = {}
    irrelevant: dict[str, ModelConfig] = {}
    training_defaults: dict[str, Any] = {}
    rule: bool = False
    seeded: bool = False
    baseline: bool = False
    uses: tuple[Literal["clock", "labels"], ...] = ()
    query_history: bool = False
    needs_graph: bool | None = None
    extra_bytes: tuple[NonNegativeFloat, ...] = ()


class ModelSpec(ModelDeclaration):
    """A declaration with the name and the location of its class.

    Attributes:
        path: The file that defines the class. It need not exist if `implementation` is set.
        check_leaks: Whether a run applies the leak check to a user's model.
        implementation: The class itself, if it was given in memory. It is never stored or hashed.
    """

    name: str
    path: Path
    class_name: str
    check_leaks: bool = True
    signature: ModelSignature = ModelSignature()
    implementation: type | None = Field(default=None, exclude=True, repr=False)

    @property
    def is_built_in(self) -> bool:
        return self.path.is_relative_to(MODELS_DIRECTORY)

    @property
    def is_deterministic(self) -> bool:
        return self.rule and not self.seeded

    @property
    def requires_graph(self) -> bool:
        is_inferred = self.signature.reads_graph and not self.rule
        return is_inferred if self.needs_graph is None else self.needs_graph

    def lacks_node_embeddings(self, task: TaskName) -> bool:
        """Whether `task` calls `embed_nodes`, and the model does not define it."""
        is_required = TASK_SPECS[task].needs_node_embeddings and not self.rule
        return is_required and not self.signature.embeds_nodes

    def is_training_option(self, axis: str) -> bool:
        """Whether the axis of a grid sets a training option, and not a constructor's argument."""
        signature = self.signature
        is_argument = axis in signature.hyperparameters or (
            signature.takes_any_keyword and axis in self.grid
        )
        return axis in OPTION_NAMES and not is_argument

    def canonicalize_config(self, model_config: ModelConfig) -> ModelConfig:
        """Drop the hyperparameters that have no effect, so that equal models train once."""
        unused = {
            name
            for name, condition in self.irrelevant.items()
            if condition.items() <= model_config.items()
        }
        return {name: value for name, value in sorted(model_config.items()) if name not in unused}


def merge_declarations[Value](namespaces: Sequence[Mapping[str, Value]]) -> dict[str, Value]:
    """The declared attributes of a class, from the `namespaces` of its method resolution order."""
    return {
        name: namespace[name]
        for name in ModelDeclaration.model_fields
        for namespace in reversed(namespaces[:1] if name in _NOT_INHERITED else namespaces)
        if name in namespace
    }


def read_declared_classes(path: Path, only: str | None = None) -> dict[str, dict[str, Any]]:
    """Each class of a file with its declared attributes, inherited ones included.

    Args:
        only: If given, the attributes of all other classes are left empty.
    """
    parse = cache(parse_source)
    return {
        node.name: _read_attributes(ClassDefinition(path, node), parse)
        if only in (None, node.name)
        else {}
        for node in parse(path).body
        if isinstance(node, ast.ClassDef)
    }


def read_signature(path: Path, class_name: str) -> ModelSignature:
    """The signature of a class in the file `path`, which is not executed."""
    parse = cache(parse_source)
    nodes = {node.name: node for node in parse(path).body if isinstance(node, ast.ClassDef)}
    return _read_signature(ClassDefinition(path, nodes[class_name]), parse)


@cache
def list_built_in_models() -> dict[str, ModelSpec]:
    """Every class under `models/` whose own body declares `kinds`, by the name of its file."""
    parse = cache(parse_source)
    return {
        path.stem: ModelSpec(
            name=path.stem,
            path=path,
            class_name=node.name,
            signature=_read_signature(ClassDefinition(path, node), parse),
            **_read_attributes(ClassDefinition(path, node), parse),
        )
        for family in ("series", "snapshots", "events", "baselines")
        for path in sorted((MODELS_DIRECTORY / family).glob("*.py"))
        for node in parse(path).body
        if isinstance(node, ast.ClassDef) and "kinds" in map(get_declared_name, node.body)
    }


def parse_source(path: Path) -> ast.Module:
    try:
        return ast.parse(path.read_bytes(), filename=str(path))
    except SyntaxError as error:
        raise StudyError(f"{path}, line {error.lineno}: {error.msg}.") from None


def get_declared_name(statement: ast.stmt) -> str | None:
    """The attribute of the declaration that a statement in a class body sets, if any."""
    match statement:
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return name if name in ModelDeclaration.model_fields else None
    return None


def _read_signature(
    definition: ClassDefinition, parse: Callable[[Path], ast.Module]
) -> ModelSignature:
    bases = BaseClassResolver(definition.path, parse).compute_mro(definition)
    return build_signature([ClassOutline.from_node(base.node) for base in bases])


def _read_attributes(
    definition: ClassDefinition, parse: Callable[[Path], ast.Module]
) -> dict[str, Any]:
    namespaces = [
        {
            name: (path, value)
            for statement in node.body
            if (name := get_declared_name(statement))
            and (value := getattr(statement, "value", None))
        }
        for path, node in BaseClassResolver(definition.path, parse).compute_mro(definition)
    ]
    attributes = {}
    for name, (path, value) in merge_declarations(namespaces).items():
        try:
            attributes[name] = ast.literal_eval(value)
        except ValueError:
            raise StudyError(
                f"{path}, line {value.lineno}: write `{name}` as a plain literal; "
                "it is read without running the file."
            ) from None
    return attributes
