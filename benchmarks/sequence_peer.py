"""A conventional training loop: torch-geometric-temporal's cells, one trial at a time.

It does the work that the protocol asks of the engine, on the engine's prepared data: the encoder,
the readout, edge weights, masked targets, the carried state and each epoch's negatives. All other
tensors are built on the device before timing starts, and every layer that has a cache uses it.
"""

from types import SimpleNamespace

import numpy as np
import torch
from pygt import import_layers
from run_sampling import sample_windows
from sklearn.metrics import roc_auc_score
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits, l1_loss
from torch_geometric.nn import SimpleConv

from dygbench.config.protocol import ProtocolConfig
from dygbench.data.links import LinkDataset
from dygbench.data.node_features import NodeFeatureReader
from dygbench.data.scaling import StandardScaler
from dygbench.models.blocks.mlp import get_hidden_width

recurrent = import_layers("recurrent")
WINDOW_SIZE = 32
SPLITS = ("train", "validation")
PUBLISHED = ProtocolConfig.from_base("published")


class PeerSnapshot:
    def __init__(self, data, step, device, is_weighted=False):
        offsets = data["edge_offsets"]
        span = slice(None) if len(offsets) == 2 else slice(*offsets[[max(step, 0), step + 1]])
        self.edges = torch.tensor(np.stack([data["edge_source"][span], data["edge_target"][span]]))
        self.weight = torch.tensor(data.graph.weight[span])
        self.max_degree = max(1.0, float(self.edges[0].bincount(self.weight, minlength=1).max()))
        self.edges, self.weight = self.edges.to(device, torch.long), self.weight.to(device)
        self.optional_weight = self.weight if is_weighted else None


class PeerCell(nn.Module):
    """Gives each of the peer's cells one signature: (x, step, state) -> (embeddings, state)."""

    def __init__(
        self, name, features, nodes, dim, k=1, normalization="sym", bases=None, **hyperparameters
    ):
        super().__init__()
        self.name, self.unnormalized = name, normalization == "none"
        scheme = None if self.unnormalized else normalization
        self.cell = {
            "a3tgcn": lambda: recurrent.A3TGCN(
                features, dim, hyperparameters["periods"], cached=True
            ),
            "tgcn": lambda: recurrent.TGCN(features, dim, cached=True),
            "dcrnn": lambda: recurrent.DCRNN(features, dim, k),
            "gcrn_gru": lambda: recurrent.GConvGRU(features, dim, k, scheme),
            "gcrn_lstm": lambda: recurrent.GConvLSTM(features, dim, k, scheme),
            "gclstm": lambda: recurrent.GCLSTM(features, dim, k, scheme),
            "lrgcn": lambda: recurrent.LRGCN(features, dim, 4, bases),
            "evolvegcn_h": lambda: recurrent.EvolveGCNH(nodes, dim, normalize=bool(scheme)),
            "evolvegcn_o": lambda: recurrent.EvolveGCNO(dim, normalize=bool(scheme)),
        }[name]()
        # The peer's EvolveGCN is as wide as its input.
        self.widen = nn.Linear(features, dim) if name.startswith("evolve") else None
        if features == dim:
            self.widen = nn.Identity()

    def forward(self, x, step, state):
        graph, cell = step.graph, self.cell
        edges, weight = graph.edges, graph.optional_weight
        bound = {"lambda_max": 2 * graph.max_degree} if self.unnormalized else {}
        match self.name:
            case "a3tgcn":
                state = cell(x[:, :, None], edges, weight, state)
            case "tgcn":
                state = cell(x, edges, weight, state)
            case "dcrnn":
                state = cell(x, edges, graph.weight, state)
            case "gcrn_gru":
                state = cell(x, edges, weight, state, **bound)
            case "gcrn_lstm" | "gclstm":
                state = cell(x, edges, weight, *(state or (None, None)), **bound)
            case "lrgcn":
                state = cell(x, *step.relations, *(state or (None, None)))
            case _:
                cell.weight = state
                return cell(self.widen(x), edges, weight), cell.weight
        return (state[0] if isinstance(state, tuple) else state), state


def run_reservoir(steps, data, dim, leakage, sigma):
    """DynGESN from PyG's parts. As its authors do, it precomputes the states."""
    input_weight = torch.empty(steps[0].x.shape[1], dim).uniform_(-1, 1)
    weight = torch.empty(dim, dim).uniform_(-1, 1)
    weight *= sigma / data.metadata.details["graph_norm"] / torch.linalg.eigvals(weight).abs().max()
    input_weight, weight = input_weight.to(steps[0].x), weight.to(steps[0].x)
    h, sum_neighbors = weight.new_zeros(data.metadata.nodes, dim), SimpleConv()
    for step in steps:
        h = h.lerp(
            torch.tanh(step.x @ input_weight + sum_neighbors(h, step.graph.edges) @ weight), leakage
        )
        step.embeddings = h.relu()


def build_mlp(*widths):
    """Two linear layers with a ReLU between them."""
    return nn.Sequential(nn.Linear(*widths[:2]), nn.ReLU(), nn.Linear(*widths[1:]))


class PeerTrainer:
    """With `max_windows`, it holds only that many evenly spaced windows of each split."""

    def __init__(
        self, data, name, model_config, device="cpu", max_windows=None, protocol=PUBLISHED
    ):
        torch.manual_seed(0)
        self.links = LinkDataset(data) if data.metadata.task == "link" else None
        self.device, self.carries_state = device, protocol.carry_state
        self.split_sizes = {split: len(range(*data.metadata.parts[split])) for split in SPLITS}
        self.train, self.validation = (
            _build_steps(data, split, name == "lrgcn", device, max_windows, protocol)
            for split in SPLITS
        )
        self.epoch, self.state, self.training_samples = 0, None, None
        if self.links:
            for split, steps in zip(SPLITS, (self.train, self.validation), strict=True):
                self._set_pairs(steps, self.links.get_samples(split))

        steps = self.train + self.validation
        dim, features = model_config["dim"], steps[0].x.shape[1]
        hidden_width, self.encoder, self.cell = get_hidden_width(dim), nn.Identity(), None
        if name == "dyngesn":
            run_reservoir(steps, data, **model_config)
        else:
            if protocol.encoder == "mlp":
                self.encoder, features = build_mlp(features, hidden_width, dim), dim
            self.cell = PeerCell(name, features, data.metadata.nodes, **model_config)
        width, head = (2 * dim, protocol.link_score) if self.links else (dim, protocol.readout)
        self.head = build_mlp(width, hidden_width, 1) if head == "mlp" else nn.Linear(width, 1)
        trained = nn.ModuleList([self.encoder, self.head, self.cell]).to(device).parameters()
        self.optimizer = torch.optim.AdamW(trained, lr=1e-3, weight_decay=1e-3)

    def compute_output(self, step, state):
        if self.cell is None:
            h = step.embeddings
        else:
            h, state = self.cell(self.encoder(step.x), step, state)
            h = h.relu()
        if self.links:
            h = torch.cat([h.index_select(0, step.sources), h.index_select(0, step.targets)], dim=1)
        output = self.head(h)[:, 0]
        return (output if step.scored_nodes is None else output[step.scored_nodes]), state

    def run_epoch(self):
        self.sample_negatives()
        self.run_training(self.train)
        return self.run_validation(self.validation)

    def estimate_epoch_seconds(self, measure_seconds):
        """The time of the steps that this holds, scaled to the whole splits.

        The first call starts with a warm-up.
        """
        if not self.epoch:
            self.run_training(self.train[:WINDOW_SIZE])
            self.run_validation(self.validation[:WINDOW_SIZE])
        phases = (self.run_training, self.train), (self.run_validation, self.validation)
        return measure_seconds(self.sample_negatives) + sum(
            measure_seconds(run_phase, steps) * self.split_sizes[split] / len(steps)
            for split, (run_phase, steps) in zip(SPLITS, phases, strict=True)
        )

    def sample_negatives(self):
        """Start an epoch. The negatives come from dygbench's sampler, at the same cost."""
        self.epoch += 1
        if self.links and self.links.sampler.depends_on_epoch:
            self.training_samples = self.links.get_samples("train", self.epoch)

    def run_training(self, steps):
        if self.training_samples is not None:
            self._set_pairs(steps, self.training_samples)
        criterion = binary_cross_entropy_with_logits if self.links else l1_loss
        state = None
        for start in range(0, len(steps), WINDOW_SIZE):
            loss = 0
            for step in steps[start : start + WINDOW_SIZE]:
                output, state = self.compute_output(step, state)
                if len(output):
                    loss = loss + criterion(output, step.labels)
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
            if state is not None:
                state = (
                    tuple(s.detach() for s in state) if isinstance(state, tuple) else state.detach()
                )
        self.state = state

    def run_validation(self, steps):
        state, outputs = self.state if self.carries_state else None, []
        with torch.no_grad():
            for step in steps:
                output, state = self.compute_output(step, state)
                outputs.append(output)
        outputs, labels = torch.cat(outputs), torch.cat([step.labels for step in steps])
        if self.links:
            return roc_auc_score(labels.cpu(), outputs.cpu())
        return float(l1_loss(outputs, labels))

    def _set_pairs(self, steps, samples):
        for step in steps:
            step_samples = self.links.select_batches(samples, step.index + 1)
            step.sources, step.targets = (
                torch.as_tensor(nodes, dtype=torch.long, device=self.device)
                for nodes in step_samples.list_pairs()
            )
            labels = np.float32([1, 0]).repeat(len(step_samples))
            step.labels = torch.as_tensor(labels, device=self.device)


def _build_steps(data, split, with_relations, device, max_windows, protocol):
    inputs, steps = NodeFeatureReader(data), []
    indices = range(*data.metadata.parts[split])
    if max_windows is not None:
        windows = [indices[i : i + WINDOW_SIZE] for i in range(0, len(indices), WINDOW_SIZE)]
        indices = [step for i in sample_windows(len(windows), max_windows) for step in windows[i]]
    for index in indices:
        step = SimpleNamespace(index=index, scored_nodes=None)
        step.x = torch.tensor(inputs.read_window(index, index + 1)[0].T).contiguous().to(device)
        step.graph = PeerSnapshot(data, index, device, protocol.edge_weights)
        if with_relations:
            current, previous = step.graph.edges, PeerSnapshot(data, index - 1, device).edges
            edges = [current, current.flip(0), previous, previous.flip(0)]
            types = torch.arange(4).repeat_interleave(torch.tensor([e.shape[1] for e in edges]))
            step.relations = torch.cat(edges, dim=1), types.to(device)
        if data.metadata.task != "link":
            scaler = StandardScaler.from_prepared("target", data)
            labels = scaler.transform(data["targets"][index + 1])[0]
            if np.isnan(labels).any():
                step.scored_nodes = torch.tensor(np.flatnonzero(~np.isnan(labels)), device=device)
            step.labels = torch.tensor(labels[~np.isnan(labels)], device=device).float()
        steps.append(step)
    return steps
