"""SGP (Cini, Marisca, Bianchi and Alippi, "Scalable Spatiotemporal Graph Neural Networks",
AAAI 2023)."""

import torch
from torch import Tensor, nn

from dygbench.loaders.filter_graph import FilterGraph
from dygbench.models.blocks.filters import Diffusion
from dygbench.models.blocks.training_nodes import NodeDropout

GROUP_WIDTH = 8  # the output width of the decoder's first layer, per term and reservoir layer


class SGP(nn.Module):
    """A deep echo state network at each node. Its states are propagated by the powers below `k` of
    the forward and the reverse random walk, and averaged over the nodes that have occurred.

    None of that is trained, so it is computed once per seed. The decoder maps each term and layer
    separately, adds a learned vector per node, and ends in a layer that is `dim` wide.

    Departures: only the reservoir's states are propagated and decoded, without the raw input that
    the paper puts beside them. The reservoir is dense, and training takes windows in time order
    instead of nodes and steps drawn at random.
    """

    label = "SGP"
    kinds = ("series", "snapshots")
    tasks = ("node_regression",)
    grid = {
        "lr": [1e-2, 1e-3],
        "weight_decay": [1e-4],
        "dim": [32, 64],
        "units": [16],
        "layers": [2],
        "k": [3],
        "leakage": [0.9],
        "sigma": [0.9],
    }
    many_steps = True

    def __init__(
        self,
        features: int,
        nodes: int,
        dim: int,
        units: int,
        layers: int,
        k: int,
        leakage: float,
        sigma: float,
        training_nodes: Tensor | None = None,
    ) -> None:
        super().__init__()
        self.training_nodes = training_nodes
        self.nodes, self.dim, self.units = nodes, dim, units
        self.diffusion = Diffusion(k)
        # Deeper layers have a lower leakage, hence a longer memory.
        leakages = [max(leakage - 0.1 * depth, min(leakage, 0.1)) for depth in range(layers)]
        self.layers = nn.ModuleList(
            EchoStateReservoir(units if depth else features, units, layer_leakage, sigma)
            for depth, layer_leakage in enumerate(leakages)
        )

    def forward(self, x: Tensor, graph: FilterGraph, state: Tensor | None) -> tuple[Tensor, Tensor]:
        outputs = []
        for depth, layer in enumerate(self.layers):
            x = layer(x, None if state is None else state[:, depth])
            outputs.append(x)
        h = torch.stack(outputs, dim=2)  # (step, node, layer, unit)
        flat = h.flatten(2)
        mean = graph.average_nodes(flat).expand_as(flat)
        return torch.cat([*graph.terms(self.diffusion, flat), mean], dim=-1), h[-1].clone()

    def make_decoder(self) -> nn.Module:
        groups = (len(self.diffusion.list_terms()) + 1) * len(self.layers)
        return SGPDecoder(groups, self.units, self.nodes, self.dim, self.training_nodes)


class EchoStateReservoir(nn.Module):
    """h' = (1 - leakage) h + leakage tanh(W_in x + W h + b); W has the spectral radius sigma."""

    input: Tensor
    recurrent: Tensor
    bias: Tensor

    def __init__(self, features: int, units: int, leakage: float, sigma: float) -> None:
        super().__init__()
        self.leakage = leakage
        weight = torch.empty(units, units).uniform_(-1, 1)
        self.register_buffer("recurrent", weight * sigma / torch.linalg.eigvals(weight).abs().max())
        self.register_buffer("input", torch.empty(features, units).uniform_(-1, 1) / features**0.5)
        self.register_buffer("bias", torch.empty(units).uniform_(-1, 1))

    def forward(self, x: Tensor, h: Tensor | None) -> Tensor:
        """From `x` (step, node, feature) and `h` (node, unit) to (step, node, unit)."""
        projected = x @ self.input + self.bias
        h = torch.zeros_like(projected[0]) if h is None else h
        outputs = []
        for x_t in projected:
            h = torch.lerp(h, torch.tanh(torch.addmm(x_t, h, self.recurrent)), self.leakage)
            outputs.append(h)
        return torch.stack(outputs)


class SGPDecoder(nn.Module):
    """silu(W [silu(G_g h_g + b_g) for each group g] + b + the node's learned vector)."""

    def __init__(
        self, groups: int, units: int, nodes: int, dim: int, training_nodes: Tensor | None
    ) -> None:
        super().__init__()
        self.grouped = nn.Parameter(torch.empty(groups, GROUP_WIDTH, units).uniform_(-1, 1))
        self.grouped.data *= units**-0.5
        self.bias = nn.Parameter(torch.zeros(groups, GROUP_WIDTH, 1))
        self.dropout = NodeDropout(0.1, training_nodes, node_axis=-1)
        self.hidden = nn.Linear(groups * GROUP_WIDTH, dim)
        self.position = nn.Parameter(torch.zeros(dim, nodes))

    def forward(self, h: Tensor, node_indices: Tensor | None = None) -> Tensor:
        """From (step, node, group x unit) to (step, node, dim). Cached `h` is node-minor."""
        groups = h.mT.unflatten(1, (len(self.grouped), -1))
        z = self.dropout(nn.functional.silu(self.grouped @ groups + self.bias)).flatten(1, 2)
        position = self.position if node_indices is None else self.position[:, node_indices]
        offset = position + self.hidden.bias[:, None]
        return nn.functional.silu(
            torch.baddbmm(offset, self.hidden.weight.expand(len(z), -1, -1), z)
        ).mT
