"""JODIE, DyRep, TGAT and TGN as users write them today: a plain loop over PyG's arguments.

The loop is that of PyG's TGN example. JODIE and DyRep, which PyG lacks, swap the cell and the
message of its `TGNMemory`. All events are on the device before timing starts.
"""

from dataclasses import dataclass

import numpy as np
import torch
from run_sampling import TIMED_BATCHES, sample_stream_runs
from sklearn.metrics import roc_auc_score
from torch import nn
from torch_geometric.nn import TGNMemory, TransformerConv
from torch_geometric.nn.models.tgn import (
    IdentityMessage,
    LastAggregator,
    LastNeighborLoader,
    TimeEncoder,
)

from dygbench.data.links import LinkDataset

TIME_WIDTH = 16
NEIGHBORS = 5


@dataclass(frozen=True)
class PeerBatch:
    span: slice  # its events
    queries: tuple[torch.Tensor, ...] | None  # source, target, negative and time of scored events


class DyRepMemory(TGNMemory):
    """In a message, the pooled neighbors of Eq. 24 replace the two endpoints' memories."""

    def __init__(self, loader, nodes, features, dim, *rest):
        super().__init__(nodes, features, dim, *rest)
        self.loader = loader
        self.query = nn.Linear(dim, dim)
        self.gru = nn.RNNCell(dim + features + TIME_WIDTH, dim)
        self.aggr_module.register_forward_hook(self.add_pooled)

    def _get_updated_memory(self, n_id):
        self.updated = n_id
        return super()._get_updated_memory(n_id)

    def add_pooled(self, module, inputs, messages):
        nodes, dim = self.updated, self.memory_dim
        valid_mask = self.loader.e_id[nodes] >= 0
        neighbor_memory = self.memory[self.loader.neighbors[nodes].where(valid_mask, 0)]
        scores = (neighbor_memory * self.query(self.memory[nodes])[:, None]).sum(-1) / dim**0.5
        attention = scores.masked_fill(~valid_mask, -1e30).softmax(1) * valid_mask
        pooled = (attention[..., None] * neighbor_memory).amax(1).tanh()
        return torch.cat([pooled, messages[:, 2 * dim :]], dim=1)


class Peer(nn.Module):
    def __init__(
        self,
        name,
        data,
        dim,
        layers=0,
        gnn_ratio=1,
        neighbors=NEIGHBORS,
        device="cpu",
        protocol=None,
    ):
        super().__init__()
        self.name, nodes = name, data.metadata.nodes
        self.links = LinkDataset(data)
        times = data.events.times
        self.t = torch.from_numpy((times - times[0]) // data.events.time_unit).to(
            device, torch.long
        )
        self.sources = torch.from_numpy(self.links.source).to(device, torch.long)
        self.targets = torch.from_numpy(self.links.target).to(device, torch.long)
        self.msg = torch.from_numpy(data.events.features).to(device)
        if not self.msg.shape[1]:
            self.msg = self.msg.new_zeros(len(times), 1)  # TGNMemory needs a column
        self.x = torch.from_numpy(data.events.node_features).to(device)
        self.gap_mean, self.gap_deviation = data.events.gap_mean, data.events.gap_deviation
        self.log_gaps = data.events.log_gaps
        self.loader = LastNeighborLoader(nodes, neighbors, device) if name != "jodie" else None
        self.assoc = torch.empty(nodes, dtype=torch.long, device=device)

        features, width = self.msg.shape[1], self.x.shape[1]
        self.memory = None
        if name != "tgat":
            message = IdentityMessage(features, dim, TIME_WIDTH)
            arguments = (nodes, features, dim, TIME_WIDTH, message, LastAggregator())
            self.memory = (
                DyRepMemory(self.loader, *arguments) if name == "dyrep" else TGNMemory(*arguments)
            )
            width += dim
        if name == "jodie":
            self.memory.gru = nn.RNNCell(message.out_channels, dim)
            self.drift = nn.Linear(1, dim, bias=False)
        self.time_code = TimeEncoder(TIME_WIDTH)
        self.convs = nn.ModuleList()
        for _ in range(layers):
            head = round(dim * gnn_ratio)
            conv = TransformerConv(width, head, 2, dropout=0.1, edge_dim=features + TIME_WIDTH)
            self.convs.append(conv)
            width = 2 * head
        self.source, self.target = nn.Linear(width, dim // 2), nn.Linear(width, dim // 2)
        self.output = nn.Linear(dim // 2, 1)
        self.to(device)
        decouples_decay = protocol is not None and protocol.event_optimizer == "adamw"
        optimizer_class = torch.optim.AdamW if decouples_decay else torch.optim.Adam
        self.optimizer = optimizer_class(self.parameters(), lr=1e-3, weight_decay=1e-5)

    def reset_state(self):
        if self.memory is not None:
            self.memory.reset_state()
        if self.loader is not None:
            self.loader.reset_state()

    def scale_gap(self, elapsed):
        elapsed = elapsed.float()
        return (
            (elapsed.log1p() if self.log_gaps else elapsed) - self.gap_mean
        ) / self.gap_deviation

    def forward(self, source, target, negative, times):
        nodes = torch.cat([source, target, negative]).unique()
        for _ in self.convs:
            nodes, edges, events = self.loader(nodes)
        self.assoc[nodes] = torch.arange(len(nodes), device=nodes.device)
        z = self.x[nodes]
        if self.memory is not None:
            memory, last_update = self.memory(nodes)
            z = torch.cat([memory, z], dim=1)
        if self.convs:
            ages = self.time_code(self.scale_gap(times[0] - self.t[events]))
            edge_features = torch.cat([self.msg[events], ages], dim=1)
        for conv in self.convs:
            z = conv(z, edges, edge_features).tanh()

        def embed_nodes(endpoints):
            rows = self.assoc[endpoints]
            if self.name != "jodie":
                return z[rows]
            drift = self.drift(self.scale_gap(times - last_update[rows])[:, None])
            return torch.cat([memory[rows] * (1 + drift), self.x[endpoints]], dim=1)

        source_term = self.source(embed_nodes(source))
        return [
            self.output((source_term + self.target(embed_nodes(endpoint))).relu())
            for endpoint in (target, negative)
        ]

    def insert_events(self, span, update_memory=True):
        source, target = self.sources[span], self.targets[span]
        if self.memory is not None and update_memory:
            self.memory.update_state(source, target, self.t[span], self.msg[span])
        if self.loader is not None:
            self.loader.insert(source, target)

    def load_batches(self, split, epoch=0):
        """The negatives come from dygbench's sampler, at the same cost."""
        samples, batches = self.links.get_samples(split, epoch), []
        *endpoints, events = (
            torch.from_numpy(column).to(self.t)
            for column in (samples.source, samples.target, samples.negative_target, samples.link)
        )
        columns = *endpoints, self.t[events]
        for batch_index in self.links.get_batch_range(split):
            span = self.links.get_link_span(batch_index)
            start, stop = samples.link.searchsorted([span.start, span.stop]).tolist()
            queries = tuple(column[start:stop] for column in columns) if stop > start else None
            batches.append(PeerBatch(span, queries))
        return batches

    def iter_logits(self, batches):
        for batch in batches:
            logits = batch.queries and self(*batch.queries)
            self.insert_events(batch.span)
            if logits:
                yield logits

    def run_training(self, batches):
        loss = nn.functional.binary_cross_entropy_with_logits
        for positive, negative in self.iter_logits(batches):
            self.optimizer.zero_grad()
            total = loss(positive, torch.ones_like(positive))
            (total + loss(negative, torch.zeros_like(negative))).backward()
            self.optimizer.step()
            if self.memory is not None:
                self.memory.detach()

    @torch.no_grad()
    def run_replay(self, batches):
        for batch in batches:
            self.insert_events(batch.span)

    @torch.no_grad()
    def run_validation(self, batches):
        return list(self.iter_logits(batches))

    def iter_phases(self, epoch=0):
        """Each phase's method and batches. The mode and the state are set before it is yielded."""
        self.train()
        self.reset_state()
        training_batches = self.load_batches("train", epoch)
        yield self.run_training, training_batches
        with torch.no_grad():
            self.eval()  # TGNMemory applies its pending messages
        if self.memory is not None:
            self.reset_state()
            yield self.run_replay, training_batches
        yield self.run_validation, self.load_batches("validation")

    def run_epoch(self, epoch=0):
        """Training, the replay of the memory, and validation. Returns the validation AUROC."""
        *_, logits = (run_phase(batches) for run_phase, batches in self.iter_phases(epoch))
        positive, negative = map(torch.cat, zip(*logits, strict=True))
        labels = np.repeat([1, 0], len(positive))
        return roc_auc_score(labels, torch.cat([positive, negative]).cpu().numpy())

    def estimate_epoch_seconds(self, measure_seconds):
        """The time of evenly spaced runs of batches in each phase, scaled to the whole phase.

        Skipped batches enter the neighbor table, so neighborhoods have their true size. They leave
        no messages in the memory, and negative sampling and the AUROC are not timed, all of which
        lowers the estimate.
        """
        epoch_seconds = 0.0
        for run_phase, batches in self.iter_phases():
            seconds, num_timed, position = 0.0, 0, 0
            for run in sample_stream_runs(len(batches)):
                self._skip_batches(batches[position : run.start])
                run_phase(batches[run][:-TIMED_BATCHES])
                timed_batches = batches[run][-TIMED_BATCHES:]
                seconds += measure_seconds(run_phase, timed_batches)
                num_timed, position = num_timed + len(timed_batches), run.stop
            self._skip_batches(batches[position:])
            epoch_seconds += seconds * len(batches) / num_timed
        return epoch_seconds

    def _skip_batches(self, batches):
        for batch in batches:
            self.insert_events(batch.span, update_memory=False)
