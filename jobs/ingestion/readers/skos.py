"""A SKOS vocabulary, as Turtle, N-Triples or RDF/XML."""

import io
from collections import Counter
from collections.abc import Iterator
from xml.parsers import expat

from rdflib import Graph, Literal, Namespace, URIRef
from rdflib.namespace import DCTERMS, OWL, RDF, RDFS, SKOS
from rdflib.term import Node

from qtag.jobs.ingestion.readers.base import FileReader, Row
from qtag.jobs.ingestion.readers.input_file import ByteRange, get_extension
from qtag.schemas.errors import QtagError
from qtag.schemas.tables import TAGS

_SKOS_XL = Namespace("http://www.w3.org/2008/05/skos-xl#")
_MAX_ENTITY_CHARS = 200
_BASE_URI = "tag:/"  # fixed, so that relative ids do not depend on the file's location


def _get_primary_language(language_tag: str | None) -> str:
    return (language_tag or "").lower().partition("-")[0]


def _get_literal_language(literal: Node) -> str:
    return _get_primary_language(getattr(literal, "language", None))


def _list_literals(graph: Graph, concept: Node, language: str | None, *predicates: URIRef) -> list[str]:
    """Return the distinct values of `predicates`: those in `language` first, then in the order of `predicates`."""
    ranked_texts = sorted(
        (_get_literal_language(literal) != language, rank, str(literal))
        for rank, predicate in enumerate(predicates)
        for value in graph.objects(concept, predicate)
        for literal in ([value] if isinstance(value, Literal) else graph.objects(value, RDF.value))
    )
    return list(dict.fromkeys(text for _, _, text in ranked_texts))


def _check_entities(content: bytes, source: str) -> None:
    """Allow the short entities that abbreviate RDF namespaces. Nested entities can expand without bound."""

    def check_declaration(name: str, _is_parameter: bool, value: str | None, *_: str | None) -> None:
        if value is None or "&" in value or len(value) > _MAX_ENTITY_CHARS:
            raise QtagError(f"{source} declares the XML entity {name!r}, which is not expanded. Save it as Turtle.")

    parser = expat.ParserCreate()
    parser.EntityDeclHandler = check_declaration
    parser.Parse(content, True)


class SkosReader(FileReader):
    format_name = "skos"

    def read_header(self) -> list[str]:
        return [name for name in TAGS.names if name != "former_names"]

    def _parse_graph(self) -> Graph:
        syntax = "turtle" if get_extension(self.file.uri) in ("ttl", "nt") else "xml"
        content = self.file.read_document("Split it, or save the tags as a table.")
        try:
            if syntax == "xml":
                _check_entities(content, self.name)
            return Graph().parse(io.BytesIO(content), format=syntax, publicID=_BASE_URI)
        except QtagError:
            raise
        except Exception as error:  # rdflib's parsers have no common exception class
            raise QtagError(f"{self.name} is not valid {syntax}: {' '.join(str(error).split())[:200]}") from None

    def _select_language(self, graph: Graph) -> str | None:
        """Return --language, else English, else the most frequent language."""
        label_counts = Counter(map(_get_literal_language, graph.objects(None, SKOS.prefLabel)))
        if requested := _get_primary_language(self.options.language):
            if requested not in label_counts:
                available = sorted(filter(None, label_counts))
                raise QtagError(f"{self.name} has no names in {requested!r}. Set --language to one of {available}.")
            return requested
        return "en" if "en" in label_counts else max(sorted(label_counts), key=label_counts.__getitem__, default=None)

    def read_records(self, byte_range: ByteRange) -> Iterator[Row]:
        graph = self._parse_graph()
        for name in ("prefLabel", "altLabel"):  # SKOS-XL defines these paths as equivalent to the plain labels
            for concept, literal in list(graph.subject_objects(_SKOS_XL[name] / _SKOS_XL.literalForm)):
                graph.add((concept, SKOS[name], literal))
        language = self._select_language(graph)
        deprecated = {
            node for node, flag in graph.subject_objects(OWL.deprecated) if str(flag).lower() in ("true", "1")
        }
        # Some vocabularies remove the type skos:Concept from a deprecated concept.
        concepts = {*graph.subjects(RDF.type, SKOS.Concept), *deprecated.intersection(graph.subjects(SKOS.inScheme))}
        for concept in sorted(concepts, key=str):
            name, *other_names = (
                _list_literals(graph, concept, language, SKOS.prefLabel)
                or _list_literals(graph, concept, language, RDFS.label)
                or [str(concept)]
            )
            aliases = dict.fromkeys([*other_names, *_list_literals(graph, concept, language, SKOS.altLabel)])
            descriptions = _list_literals(graph, concept, language, SKOS.definition, SKOS.scopeNote)
            parents = {*graph.objects(concept, SKOS.broader), *graph.subjects(SKOS.narrower, concept)} & concepts
            successors = (set(graph.objects(concept, DCTERMS.isReplacedBy)) & concepts) - {concept}
            # A concept that was split has no single successor, so it is retired.
            successor = str(successors.pop()) if concept in deprecated and len(successors) == 1 else None
            yield {
                "tag_id": str(concept),
                "name": name,
                "description": descriptions[0] if descriptions else None,
                "parent_ids": sorted(map(str, parents)),
                "aliases": [alias for alias in aliases if alias != name],
                "retired": concept in deprecated and not successor,
                "merged_into": successor,
            }
