"""Precision and recall of the induced tag graph, with the true graph held out."""

from dataclasses import replace

from common import Site, create_parser

from qtag.model.analysis.induction import induce_edges
from qtag.model.runtime.formatting import format_table
from qtag.model.runtime.runner import Runner
from qtag.model.taxonomy.catalogue import Catalogue
from qtag.schemas.settings import Settings

SITE_NAMES = ["biotools-edam", "zhihu-multilabel"]


def measure_induction(site: Site) -> dict[str, object]:
    flat_site = site.create_variant("flat", Catalogue(replace(tag, parent_ids=()) for tag in site.catalogue.tags))
    edges = induce_edges(flat_site.prepare_dataset(Settings().with_overrides({"vectors.tokens": 0})), Runner())
    true_graph = site.catalogue.graph
    true_parent_count = sum(edge.parent in true_graph.parents[edge.child] for edge in edges)
    true_ancestor_count = sum(edge.parent in true_graph.get_ancestors(edge.child) for edge in edges)
    return {
        "set": site.name,
        "edges": len(edges),
        "a true parent": true_parent_count / len(edges),
        "a true ancestor": true_ancestor_count / len(edges),
        "recall": true_parent_count / len(true_graph.edges),
    }


def main() -> None:
    arguments = create_parser(__doc__).parse_args()
    sites = (Site.from_directory(arguments.data / name, arguments.work) for name in SITE_NAMES)
    print(format_table([measure_induction(site) for site in sites]))


if __name__ == "__main__":
    main()
