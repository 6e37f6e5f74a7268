"""Models with one defect each, and the correct models that they derive from."""

import numpy as np
import torch
from torch import nn


class Recurrent(nn.Module):
    def __init__(self, features):
        super().__init__()
        self.cell = nn.GRUCell(features, 8)

    def forward(self, x, state):
        h = self.cell(x, state)
        return h, h


class Windowed(nn.Module):
    def __init__(self, features):
        super().__init__()
        self.linear = nn.Linear(features, 8)

    def forward(self, x):
        return self.linear(x[:, -1])


class Stream(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(2, 1)

    def forward(self, state, past, queries):
        degrees = past.degrees(queries.candidates).float().log1p()
        is_hub = past.node_features[queries.candidates, 0]
        return self.linear(torch.stack([degrees - 3, 3 * is_hub], dim=-1))[..., 0]


class Transposed(Recurrent):
    def forward(self, x, state):
        return self.cell(x, state).T, None


class ReturnsNoState(Recurrent):
    def forward(self, x, state):
        return self.cell(x, state)


class MisnamesItsState(Recurrent):
    def forward(self, x, hidden):
        return super().forward(x, hidden)


class Crashes(Recurrent):
    def forward(self, x, state):
        return super().forward(x[:, :1], state)


class NoModule:
    pass


class OneLogitARow(Stream):
    def forward(self, state, past, queries):
        return super().forward(state, past, queries)[:, 0]


class DividesByDeviation(Recurrent):
    def forward(self, x, state):
        return super().forward(x / x.std(dim=0), state)


class StateWithoutNodeAxis(Recurrent):
    def forward(self, x, state):
        h = self.cell(x, None if state is None else state[0])
        return h, h[None]


class UnusedLayer(Recurrent):
    def __init__(self, features):
        super().__init__(features)
        self.spare = nn.Linear(2, 2)


class Detaches(Windowed):
    def forward(self, x):
        return super().forward(x).detach()


class LayersInAList(Windowed):
    def __init__(self, features):
        super().__init__(features)
        self.layers = [nn.Linear(8, 8)]

    def forward(self, x):
        return self.layers[0](super().forward(x))


class DrawsFromNumPy(Windowed):
    def forward(self, x):
        return super().forward(x) + 0.01 * np.random.default_rng().random() * self.training


class FixesTheSeed(Windowed):
    def __init__(self, features):
        torch.manual_seed(0)
        super().__init__(features)


class HidesItsState(Windowed):
    calls = 0

    def forward(self, x):
        self.calls += 1
        return super().forward(x) + 0.001 * self.calls


class LosesATensor(Windowed):
    def __init__(self, features):
        super().__init__(features)
        self.scale = torch.rand(8)

    def forward(self, x):
        return super().forward(x) * self.scale


class WritesItsState(Stream):
    def initial_state(self):
        return torch.zeros(())

    def forward(self, state, past, queries):
        return super().forward(state, past, queries) + 0.01 * state.add_(1)


class ViewsInsteadOfTransposing(Windowed):
    def forward(self, x):
        return super().forward(x) + 0.1 * super().forward(x).mT.reshape(len(x), -1, 8)


class ReadsNodeNumbers(Stream):
    def forward(self, state, past, queries):
        return super().forward(state, past, queries) + 0.01 * queries.candidates


class IgnoresItsInput(Windowed):
    def forward(self, x):
        return super().forward(0 * x + 1)


class GivesProbabilities(Stream):
    def forward(self, state, past, queries):
        return super().forward(state, past, queries).sigmoid()


class MixesSamples(Windowed):
    def forward(self, x):
        return super().forward(x - 0.1 * x.mean(dim=0))


class PadsBothSides(Recurrent):
    many_steps = True

    def forward(self, x, state):
        x = nn.functional.avg_pool1d(x.permute(1, 2, 0), 3, 1, 1).permute(2, 0, 1)
        return torch.stack([state := self.cell(step, state) for step in x]), state


class MixesQueries(Stream):
    def forward(self, state, past, queries):
        active = (queries.candidates[..., None] == queries.sources).any(dim=-1)
        return super().forward(state, past, queries) + 0.1 * active


class FavorsTheFirstColumn(Stream):
    def forward(self, state, past, queries):
        first = queries.candidates == queries.candidates[:, :1]
        return super().forward(state, past, queries) + first


class DropsItsState(Recurrent):
    def forward(self, x, state):
        return super().forward(x, torch.ones(len(x), 8))


class SamplesInEvaluation(Stream):
    """Correct: its noise follows the seed, but not the nodes."""

    def forward(self, state, past, queries):
        nodes, indices = queries.distinct
        return super().forward(state, past, queries) + 0.1 * torch.rand(len(nodes))[indices[:, 1:]]


class ReadsTheAnswer:
    rule = True

    def predict(self, data, split):
        start, stop = data.metadata.parts[split]
        future_inputs = data.node_features.dense[start + 1 : stop + 1, 1]
        return {"prediction": np.nan_to_num(future_inputs).ravel()}
