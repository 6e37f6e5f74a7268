"""An independent reference of ten models: one trial, all nodes, dense matrices, autograd.

Values are (node, feature) and `A[u, v]` is the weight of the edge from u to v.
"""

import torch
from torch import sigmoid, tanh


def invert_nonzero(values):
    return torch.where(values == 0, 0, 1 / values)


def build_chebyshev_terms(A, k, normalization):
    A, eye = A - A.diag().diag(), torch.eye(len(A), dtype=A.dtype)
    degree = A.sum(1)
    if normalization == "none":
        L, lambda_max = degree.diag() - A, 2 * float(degree.max()) or 1
    elif normalization == "sym":
        L, lambda_max = (
            eye - invert_nonzero(degree.sqrt()).diag() @ A @ invert_nonzero(degree.sqrt()).diag(),
            2,
        )
    else:
        L, lambda_max = eye - invert_nonzero(degree).diag() @ A, 2
    terms = [eye, (2 * L / lambda_max - eye).T]
    while len(terms) < k:
        terms.append(2 * terms[1] @ terms[-1] - terms[-2])
    return terms[:k]


def build_diffusion_terms(A, k):
    walks = [(invert_nonzero(M.sum(1)).diag() @ M).T for M in (A, A.T)]
    return [walks[0].matrix_power(0)] + [P.matrix_power(j) for P in walks for j in range(1, k)]


def build_relational_terms(A, previous_A):
    incoming = [(M != 0).to(A.dtype) for M in (A.T, A, previous_A.T, previous_A)]
    return [torch.eye(len(A), dtype=A.dtype)] + [
        invert_nonzero(M.sum(1)).diag() @ M for M in incoming
    ]


def build_gcn_matrix(A, normalization="sym"):
    A = A - A.diag().diag() + torch.eye(len(A), dtype=A.dtype)
    inverse_sqrt = A.sum(0).rsqrt().diag()
    return (inverse_sqrt @ A @ inverse_sqrt if normalization == "sym" else A).T


class WeightTree:
    """A trial's parameters and buffers under a prefix, without their trial axis."""

    def __init__(self, tensors, prefix=""):
        self.tensors, self.prefix = tensors, prefix

    def __getattr__(self, name):
        return self[name]

    def __getitem__(self, name):
        path = f"{self.prefix}{name}"
        return (
            self.tensors[path][0] if path in self.tensors else WeightTree(self.tensors, f"{path}.")
        )

    def __contains__(self, name):
        return f"{self.prefix}{name}" in self.tensors


def apply_linear(w, x):
    return x @ w.weight.T + w.bias.T


def apply_mlp(w, x):
    return apply_linear(w.layers[1], apply_linear(w.layers[0], x).relu())


def apply_convolution(w, gate, terms, x):
    matrices = list(w.free[gate].unbind(1))
    if "bases" in w:
        matrices += [
            (w.bases[gate] * coefficients[:, None]).sum(1) for coefficients in w.mixture[gate, 0]
        ]
    terms = terms or [torch.eye(len(x), dtype=x.dtype)]
    return sum(T @ x @ W.T for T, W in zip(terms, matrices, strict=True))


def compute_gate(w, index, x, h, input_terms, state_terms):
    bias = w.bias.view(-1, h.shape[1])[index]
    return (
        apply_convolution(w.input, index, input_terms, x)
        + apply_convolution(w.state, index, state_terms, h)
        + bias
    )


def step_gru(w, x, h, terms=None):
    z, r = (sigmoid(compute_gate(w, index, x, h, terms, terms)) for index in (0, 1))
    return z * h + (1 - z) * tanh(compute_gate(w, 2, x, r * h, terms, terms))


def step_lstm(w, x, h, c, input_terms=None, state_terms=None):
    peepholes = w.peepholes[:, :, 0] if "peepholes" in w else torch.zeros(3)
    i, f, o = (
        sigmoid(compute_gate(w, n, x, h, input_terms, state_terms) + peepholes[n] * c)
        for n in range(3)
    )
    c = f * c + i * tanh(compute_gate(w, 3, x, h, input_terms, state_terms))
    return o * tanh(c), c


# A function per model, under the model's name, maps
# (weights, X, A, the previous A, state) to its next state, embeddings first.
# A state is a list of (node, dim) matrices, or EvolveGCN's weights.


def step_dcrnn(w, x, A, previous_A, state, dim, k):
    return [step_gru(w.gru, x, state[0], build_diffusion_terms(A, k))]


def step_gcrn_gru(w, x, A, previous_A, state, dim, k, normalization):
    return [step_gru(w.gru, x, state[0], build_chebyshev_terms(A, k, normalization))]


def step_gcrn_lstm(w, x, A, previous_A, state, dim, k, normalization):
    terms = build_chebyshev_terms(A, k, normalization)
    return step_lstm(w.lstm, x, *state[:2], terms, terms)


def step_gclstm(w, x, A, previous_A, state, dim, k, normalization):
    return step_lstm(w.lstm, x, *state[:2], None, build_chebyshev_terms(A, k, normalization))


def step_lrgcn(w, x, A, previous_A, state, dim, bases):
    return step_lstm(
        w.lstm,
        x,
        *state[:2],
        build_relational_terms(A, previous_A),
        build_relational_terms(A, previous_A),
    )


def step_tgcn(w, x, A, previous_A, state, dim):
    return [step_gru(w.gru, apply_linear(w.gcn, build_gcn_matrix(A) @ x), state[0])]


def step_a3tgcn(w, x, A, previous_A, state, dim, periods):
    latest = [*step_tgcn(w.tgcn, x, A, previous_A, state[1:], dim), *state[1:periods]]
    if periods == 1:
        return latest * 2
    attention = torch.stack([tanh(apply_linear(w.key, h)) @ w.query.T for h in latest]).softmax(0)
    return [(attention * torch.stack(latest)).sum(0), *latest]


def step_dyngesn(w, x, A, previous_A, state, dim, leakage, sigma):
    input_weight, recurrent = w.tensors["model.input"], w.tensors["model.recurrent"]
    preactivation = x @ input_weight.T + (A != 0).to(A.dtype).T @ state[0] @ recurrent.T
    return [(1 - leakage) * state[0] + leakage * tanh(preactivation)]


def step_evolvegcn_o(w, x, A, previous_A, state, dim, normalization):
    W, c = state[1:] if state else (w.initial.T, torch.zeros_like(w.initial.T))
    W, c = step_lstm(w.lstm, torch.eye(dim, dtype=x.dtype), W, c)
    return [build_gcn_matrix(A, normalization) @ x @ W.T + w.bias.T, W, c]


def step_evolvegcn_h(w, x, A, previous_A, state, dim, normalization, occurred):
    scores = x @ w.direction[0] / w.direction.norm()
    order = scores.argsort(descending=True)
    top_index = order[occurred[order]][:dim]
    summary = torch.cat(
        [
            x[top_index] * tanh(scores[top_index, None]),
            x.new_zeros(dim - len(top_index), x.shape[1]),
        ]
    )
    inputs = torch.cat([summary, torch.eye(dim, dtype=x.dtype)], 1)
    W = step_gru(w.gru, inputs, state[1] if state else w.initial.T)
    return [build_gcn_matrix(A, normalization) @ x @ W.T + w.bias.T, W]
