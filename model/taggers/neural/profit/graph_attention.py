"""Aggregates each tag's vector with its neighbours' in the DAG: by attention (the paper's Eq. 1 and 2), or by a GCN."""

import torch
from torch import Tensor, nn

from qtag.schemas.settings import GraphMode


class TagGraphAttention(nn.Module):
    """Passes messages from `sources[i]` to `targets[i]`. Every tag also has a self-loop."""

    targets: Tensor
    sources: Tensor

    def __init__(
        self, edges: list[tuple[int, int]], tag_count: int, width: int, attention_width: int, mode: GraphMode
    ) -> None:
        """`edges` are (parent, child) pairs."""
        super().__init__()
        # (target, source) pairs
        upward, downward = edges, [(child, parent) for parent, child in edges]
        both = downward + upward
        message_edges = {"top-down": downward, "down-top": upward, "both": both, "gcn": both, "none": []}[mode]
        self.has_edges, self.is_gcn = bool(message_edges), mode == "gcn"
        self_loops = [(tag, tag) for tag in range(tag_count)]
        targets, sources = torch.tensor(self_loops + message_edges).T
        self.register_buffer("targets", targets.contiguous(), persistent=False)
        self.register_buffer("sources", sources.contiguous(), persistent=False)
        if self.has_edges and self.is_gcn:
            self.transform = nn.Linear(width, width)
        elif self.has_edges:
            # W[u_i, u_j] is split into two terms, each computed once for each tag instead of once for each edge.
            self.of_target = nn.Linear(width, attention_width)
            self.of_source = nn.Linear(width, attention_width, bias=False)
            self.judge = nn.Linear(attention_width, 1, bias=False)  # the scoring vector

    def compute_edge_weights(self, vectors: Tensor) -> Tensor:
        """Return a weight for each (target, source) edge: attention, or the GCN's symmetric normalization."""
        if not self.has_edges or self.is_gcn:
            degrees = torch.bincount(self.targets).float()
            return (degrees[self.targets] * degrees[self.sources]).rsqrt()
        target_terms = self.of_target(vectors).index_select(0, self.targets)
        source_terms = self.of_source(vectors).index_select(0, self.sources)
        scores = self.judge((target_terms + source_terms).tanh()).squeeze(1).float()
        # Softmax over the edges of each target.
        zeros = scores.new_zeros(len(vectors))
        max_scores = zeros.scatter_reduce(0, self.targets, scores.detach(), "amax", include_self=False)
        exponentials = (scores - max_scores[self.targets]).exp()
        return exponentials / zeros.index_add(0, self.targets, exponentials).index_select(0, self.targets)

    def forward(self, vectors: Tensor) -> Tensor:
        if not self.has_edges:
            return vectors
        messages = vectors.index_select(0, self.sources) * self.compute_edge_weights(vectors)[:, None]
        aggregated = messages.new_zeros(vectors.shape).index_add(0, self.targets, messages)
        return vectors + self.transform(aggregated).relu() if self.is_gcn else aggregated
