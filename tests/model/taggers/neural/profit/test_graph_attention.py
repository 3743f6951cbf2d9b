import torch

from qtag.model.taggers.neural.profit.graph_attention import TagGraphAttention


def test_graph_attention_matches_paper_equations_1_and_2():
    torch.manual_seed(0)
    attention, vectors = TagGraphAttention([(0, 2), (1, 2)], 3, 4, 6, "top-down"), torch.randn(3, 4)
    weight = torch.cat([attention.of_target.weight, attention.of_source.weight], dim=1)
    scores = [
        attention.judge.weight[0] @ torch.tanh(weight @ torch.cat([vectors[2], source]) + attention.of_target.bias)
        for source in vectors
    ]
    expected = torch.stack([vectors[0], vectors[1], torch.stack(scores).softmax(0) @ vectors])
    torch.testing.assert_close(attention(vectors), expected)
