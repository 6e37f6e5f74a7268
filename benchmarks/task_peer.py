"""A conventional loop, one trial at a time, over the modules of more_models_peer.py."""

import ast
import itertools
from pathlib import Path

import torch

from dygbench.training.trials import make_task
from dygbench.utils.tensor_trees import map_tensors

PEERS = Path(__file__).with_name("more_models_peer.py").resolve()
WARMUP_BATCHES = 1
MAX_TIMED_BATCHES = 8
PHASE_SECONDS = 0.5  # no further batch of a phase is timed after this


def has_task_peer(model):
    definitions = ast.parse(PEERS.read_text()).body
    return model.is_built_in and any(
        isinstance(node, ast.ClassDef) and node.name == model.class_name for node in definitions
    )


class TaskPeer:
    """The peer's module runs eagerly on dygbench's batches, neighbor tables and readout."""

    def __init__(self, data, experiment, model_config, device):
        model = experiment.model.model_copy(update={"path": PEERS})
        self.task = make_task(
            data, experiment.model_copy(update={"model": model}), model_config, device
        )
        torch.manual_seed(0)
        self.network = self.task.build_model().to(device)
        for module in self.network.modules():
            if isinstance(vars(module).get("device"), str):  # tgm-lib's modules store their device
                module.device = device
        self.optimizer = torch.optim.AdamW(self.network.parameters(), lr=1e-3)

    def estimate_epoch_seconds(self, measure_seconds):
        """The time of each phase's leading batches, scaled to the whole phase."""
        task = self.task
        phases = [(self._train_batch, task.iter_batches("train"))]
        if not task.continues_from_training:
            phases.append((self._replay_batch, task.iter_warmup_batches("validation")))
        phases.append((self._validate_batch, task.iter_batches("validation")))
        epoch_seconds = 0.0
        for run_batch, batch_iterator in phases:
            is_training = run_batch == self._train_batch
            self.network.train(is_training)
            self.state, batches, times = task.initial_state(self.network), [*batch_iterator], []
            with torch.set_grad_enabled(is_training):
                for batch in itertools.islice(batches, WARMUP_BATCHES + MAX_TIMED_BATCHES):
                    times.append(measure_seconds(run_batch, batch))
                    if sum(times[WARMUP_BATCHES:]) > PHASE_SECONDS:
                        break
            if timed := times[WARMUP_BATCHES:] or times:
                epoch_seconds += sum(timed) / len(timed) * len(batches)
        return epoch_seconds

    def _train_batch(self, batch):
        loss, state = self.task.compute_loss(self.network, batch, self.state)
        if loss is not None:
            self.optimizer.zero_grad()
            loss.sum().backward()
            self.optimizer.step()
        self.state = map_tensors(torch.Tensor.detach, state)

    def _replay_batch(self, batch):
        self.state = self.task.update_state(self.network, batch, self.state)

    def _validate_batch(self, batch):
        _, self.state = self.task.predict(self.network, batch, self.state)
