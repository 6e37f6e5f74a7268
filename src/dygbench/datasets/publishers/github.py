"""The GitHub events of 2013 among 284 users, as Knyazev et al. store them."""

import numpy as np

from dygbench.data.containers import TemporalGraph
from dygbench.io.context import ReadContext
from dygbench.io.graphs.edge_list import EdgeList, assemble_graph
from dygbench.io.options import record_attributes
from dygbench.io.pickles import load_restricted_pickle
from dygbench.io.tabular.node_ids import NodeIds
from dygbench.io.tabular.timestamps import parse_numeric_times


def read_github(context: ReadContext) -> TemporalGraph:
    """An event's target is the owner of a repository, or the user who is followed."""
    events_by_user, _ = load_restricted_pickle(context.get_path())
    rows = [
        (user, event["owner"] if "owner" in event else event["login"], event["created_at"])
        for user, events in events_by_user.items()
        for event in events
    ]
    roles = {"user": "source", "owner": "target", "login": "target", "created_at": "time"}
    keys = {key for events in events_by_user.values() for event in events for key in event}
    record_attributes(context, roles, ["user", *sorted(keys - {"user"})])
    kept_rows = [row for row in rows if row[1] in events_by_user and row[0] != row[1]]
    context.add_note(
        context.get_path(),
        f"dropped {len(rows) - len(kept_rows):,} self-loops and events of unlisted users.",
    )
    source, target, times = map(np.array, zip(*kept_rows, strict=True))
    edges = EdgeList(
        source=NodeIds.from_values(source),
        target=NodeIds.from_values(target),
        times=parse_numeric_times(times, "s"),
        features=np.empty((len(kept_rows), 0), np.float32),
    )
    return assemble_graph(edges, None, context)
