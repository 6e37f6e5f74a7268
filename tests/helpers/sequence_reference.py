"""A plain training loop around `dense_sequence_models`, with torch.optim, on all nodes."""

import numpy as np
import torch
from helpers import dense_sequence_models
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, l1_loss

from dygbench.data.containers import SeriesData
from dygbench.data.links import LinkDataset
from dygbench.data.scaling import StandardScaler


class ReferenceTrainer:
    def __init__(self, raw, task, trial_state):
        self.raw, self.data, self.protocol = raw, task.data, task.protocol
        self.name, self.model_config = task.experiment.model.name, task.model_config
        self.tensors = trial_state.copy_weights()
        self.parameters = [self.tensors[name].requires_grad_() for name in trial_state.shapes]
        self.weights = dense_sequence_models.WeightTree(self.tensors)
        self.num_nodes, self.task = self.data.metadata.nodes, self.data.metadata.task
        self.links = LinkDataset(self.data) if self.task == "link" else None

    def build_adjacency(self, step):
        raw, A = self.raw, torch.zeros(self.num_nodes, self.num_nodes, dtype=torch.float64)
        span = (
            slice(None)
            if isinstance(raw, SeriesData)
            else slice(*raw.offsets[[max(step, 0), step + 1]])
        )
        weight = torch.tensor(raw.weight[span]).double()
        endpoints = torch.tensor(raw.source[span]), torch.tensor(raw.target[span])
        return A.index_put(
            endpoints, weight if self.protocol.edge_weights else weight * 0 + 1, True
        )

    def read_features(self, step):
        """The existing nodes and their features."""
        data, all_nodes = self.data, torch.arange(self.num_nodes)
        if "row_inputs" in data:
            span = slice(*data["row_offsets"][step : step + 2])
            return torch.tensor(data["row_nodes"][span]).long(), torch.tensor(
                data["row_inputs"][span]
            )
        if "inputs" in data:
            return all_nodes, torch.tensor(data["inputs"][step % len(data["inputs"])].T)
        if self.protocol.default_features == "constant":
            return all_nodes, torch.ones(self.num_nodes, 1)
        linked = self.build_adjacency(step).numpy() != 0
        degrees = np.stack([linked.sum(0), linked.sum(1)], axis=1)
        return all_nodes, torch.tensor(np.log1p(degrees, dtype=np.float32))

    def mask_occurred(self, step):
        """In these tests, only link tasks have nodes without timed features."""
        if self.task != "link" or self.protocol.snapshot_negatives == "uniform":
            return torch.ones(self.num_nodes, dtype=torch.bool)
        span = slice(self.raw.offsets[step + 1])
        endpoints = np.r_[self.raw.source[span], self.raw.target[span]]
        return torch.tensor(np.isin(np.arange(self.num_nodes), endpoints))

    def compute_embeddings(self, step, state):
        """The embeddings of all nodes, which are arbitrary for absent nodes."""
        evolves, dim = self.name.startswith("evolvegcn"), self.model_config["dim"]
        zeros = torch.zeros(self.num_nodes, dim, dtype=torch.float64)
        state = state or ([] if evolves else [zeros] * 5)
        nodes, x = self.read_features(step)
        if not len(nodes):
            return zeros, state
        x = (
            dense_sequence_models.apply_mlp(self.weights.encoder, x.double())
            if "encoder.layers.0.bias" in self.tensors
            else x.double()
        )
        A, previous_A = (self.build_adjacency(index)[nodes][:, nodes] for index in (step, step - 1))
        model_state = state if evolves else [table[nodes] for table in state]
        keywords = (
            {"occurred": self.mask_occurred(step)[nodes]} if self.name == "evolvegcn_h" else {}
        )
        model_state = getattr(dense_sequence_models, f"step_{self.name}")(
            self.weights.model, x, A, previous_A, model_state, **self.model_config, **keywords
        )
        tables = [
            old.index_copy(0, nodes, new)
            for old, new in zip(state, model_state, strict=False)
            if not evolves
        ]
        return zeros.index_copy(0, nodes, model_state[0]).relu(), model_state if evolves else tables

    def compute_outputs(self, step, h, pairs):
        """The outputs that are scored index a step, and their targets."""
        head = self.weights.head
        if self.task == "link":
            samples = self.links.select_batches(pairs, step + 1)
            u = h[np.r_[samples.source, samples.negative_source]]
            v = h[np.r_[samples.target, samples.negative_target]]
            targets = torch.tensor([1.0] * len(samples) + [0.0] * len(samples)).double()
            return self.score_pairs(torch.cat([u, v], 1)), targets
        output = (
            dense_sequence_models.apply_mlp(head, h)
            if "layers.1.bias" in head
            else dense_sequence_models.apply_linear(head.layers[0], h)
        )
        exists = torch.isin(torch.arange(self.num_nodes), self.read_features(step)[0])
        if self.task == "node_classification":
            labels = torch.tensor(self.data["targets"][step, 0])
            valid_mask = exists & ~labels.isnan()
            return output[valid_mask], labels[valid_mask].long()
        scaled = StandardScaler.from_prepared("target", self.data).transform(
            self.data["targets"][step + 1][None]
        )
        targets = torch.tensor(scaled[0]).double()
        valid_mask = exists & ~targets.isnan()
        return output.T[valid_mask], targets[valid_mask]

    def score_pairs(self, pair):
        head = self.weights.head
        if self.protocol.link_score == "linear":
            return pair @ head.ends.layers[0].weight.flatten() + head.ends.layers[0].bias.sum()
        hidden = (pair @ torch.cat(head.weight.chunk(2), 1).T + head.bias).relu()
        return hidden @ head.output + head.output_bias

    def compute_loss(self, output, targets):
        if self.task != "node_classification":
            return (binary_cross_entropy_with_logits if self.links else l1_loss)(output, targets)
        labels = torch.tensor(self.data["targets"][slice(*self.data.metadata.parts["train"])])
        weights = 1 / labels[~labels.isnan()].long().bincount().double()
        return cross_entropy(output, targets, weights if self.protocol.class_weights else None)

    def iter_window_losses(self, epoch):
        """The caller may update the weights between windows."""
        pairs, state = self.links and self.links.get_samples("train", epoch), None
        steps = torch.arange(*self.data.metadata.parts["train"])
        for window in steps.split(self.protocol.window):
            losses = []
            for step in window.tolist():
                h, state = self.compute_embeddings(step, state)
                output, targets = self.compute_outputs(step, h, pairs)
                losses += [self.compute_loss(output, targets)] if len(targets) else []
            state = [tensor.detach() for tensor in state]
            yield sum(losses) if losses else None

    def train(self, trial, epochs):
        optimizer = torch.optim.AdamW(self.parameters, trial.lr, weight_decay=trial.weight_decay)
        for epoch in range(epochs):
            for loss in self.iter_window_losses(epoch):
                if loss is not None:
                    for parameter in self.parameters:
                        parameter.grad = torch.zeros_like(parameter)
                    loss.backward()
                    optimizer.step()

    @torch.no_grad()
    def predict(self, split):
        start, stop = self.data.metadata.parts[split]
        pairs, state, outputs = self.links and self.links.get_samples(split), None, []
        carried = self.protocol.carry_state or self.name == "dyngesn"
        for step in range(0 if carried else start, stop):
            h, state = self.compute_embeddings(step, state)
            outputs += [self.compute_outputs(step, h, pairs)[0]] if step >= start else []
        if self.task == "link":
            halves = [output.view(2, -1) for output in outputs]
            return dict(zip(("positive", "negative"), torch.cat(halves, 1), strict=True))
        output = torch.cat(outputs)
        return {"prediction": output.softmax(1) if self.task == "node_classification" else output}
