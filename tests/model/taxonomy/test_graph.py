from hypothesis import given
from hypothesis import strategies as st

from qtag.model.numeric.ragged import Ragged
from qtag.model.taxonomy.graph import TagGraph


@st.composite
def generate_graph_and_labels(draw):
    tag_count = draw(st.integers(1, 9))
    topological_order = draw(st.permutations(range(tag_count)))
    parents = [[] for _ in range(tag_count)]
    for index, tag in enumerate(topological_order[1:], 1):
        parents[tag] = sorted(draw(st.sets(st.sampled_from(topological_order[:index]), max_size=3)))
    return parents, draw(st.sets(st.integers(0, tag_count - 1), max_size=4))


def iter_ancestor_paths(parents, tag):
    yield [tag]
    for parent in parents[tag]:
        yield from ([tag, *path] for path in iter_ancestor_paths(parents, parent))


@given(generate_graph_and_labels())
def test_path_completion_and_depths_equal_brute_force(case):
    parents, labels = case
    all_tags = list(range(len(parents)))
    graph = TagGraph(parents, list(map(str, all_tags)))
    paths = [path for label in labels for path in iter_ancestor_paths(parents, label) if path[-1] in labels]
    completed = graph.complete_paths(Ragged.from_rows([all_tags, list(labels), []]))
    assert [completed.get_row(row).tolist() for row in (1, 2)] == [sorted(set().union(*paths)), []]
    assert graph.depths.tolist() == [max(map(len, iter_ancestor_paths(parents, tag))) for tag in all_tags]
