"""The numerics version of each built-in component. Cache keys hold these versions, not our code.

A component's version is 1 plus the number of its entries in `CHANGES`. Append an entry whenever a
change gives other numbers for the same input; `tests/golden` fails until you do. Users read the
entry when their trials are retrained.

    metrics                 scores from predictions
    trainer                 optimizer, early stopping, seeding and the order of batches
    task/<kind>/<task>      batches, encoder, head and loss
    data/<kind>             splits, scaling and the other prepared arrays
    negatives/<name>        the negative sampler that a protocol setting names
    model/<name>            a built-in model or baseline, with the blocks that it calls
    model/<name>/<kind>     the same, on one kind of data only
    model_interface/<kind>  the adapters, arguments and blocks that users' models work with
"""

from collections.abc import Iterable, Iterator, Mapping

from dygbench.config.plan import DatasetConfig, Experiment

_LATER_NODES = "the model's scores no longer depend on nodes that occur only later"
CHANGES: dict[str, tuple[str, ...]] = {
    "negatives/candidates": (
        "negatives now have the true target's history status, since being new gave it away",
    ),
    "model/tpnet": (_LATER_NODES,),
    "model/mpnn_lstm": (_LATER_NODES,),
    "model/evolvegcn_h": (_LATER_NODES,),
    "model/sgp/snapshots": (_LATER_NODES,),
}


def get_versions(components: Iterable[str]) -> dict[str, int]:
    """The versions above 1. Version 1 is left out, so that naming a component changes no key."""
    return {name: 1 + len(CHANGES[name]) for name in sorted(components) if name in CHANGES}


def describe_changes(components: Iterable[str], stored_versions: Mapping[str, int]) -> list[str]:
    """The entries of `CHANGES` that are newer than `stored_versions`."""
    return [
        change
        for name in components
        for change in CHANGES.get(name, ())[stored_versions.get(name, 1) - 1 :]
    ]


def list_data_components(dataset: DatasetConfig) -> list[str]:
    """The components that determine the prepared data of `dataset`."""
    return [f"data/{dataset.kind}", *_iter_negative_samplers(dataset)]


def list_trial_components(experiment: Experiment) -> list[str]:
    """The components that determine a trial's numbers, given its prepared data."""
    return [
        "metrics",
        *list_model_components(experiment),
        *_iter_negative_samplers(experiment.dataset),
    ]


def list_model_components(experiment: Experiment) -> list[str]:
    """The components that train a model and compute its predictions."""
    dataset, model = experiment.dataset, experiment.model
    built_in = [f"model/{model.path.stem}", f"model/{model.path.stem}/{dataset.kind}"]
    return [
        *([] if model.rule else ["trainer", f"task/{dataset.kind}/{dataset.task}"]),
        *(built_in if model.is_built_in else [f"model_interface/{dataset.kind}"]),
    ]


def _iter_negative_samplers(dataset: DatasetConfig) -> Iterator[str]:
    if not dataset.task_spec.has_node_labels:
        protocol, is_stream = dataset.protocol, dataset.kind_spec.is_stream
        sampler_name = protocol.event_negatives if is_stream else protocol.snapshot_negatives
        yield f"negatives/{sampler_name}"
        if protocol.hard_negatives and sampler_name in ("never_linked", "uniform"):
            yield "negatives/candidates"
