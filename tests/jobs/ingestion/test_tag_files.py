import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import DATA, needs_data

from qtag.jobs.ingestion.readers.cells import escape_cell
from qtag.jobs.ingestion.readers.columns import ReadOptions
from qtag.jobs.ingestion.readers.sources import open_sources
from qtag.jobs.ingestion.tag_files import read_catalogue_file, read_tag_files
from qtag.jobs.ingestion.tag_updates import build_catalogue
from qtag.model.taxonomy.catalogue import Catalogue, Tag
from qtag.schemas.errors import QtagError


def merge_files(*paths, stored=(), **options):
    """Return the tags by id, and the IncomingTags. These formats need no Spark session."""
    sources = [source for path in paths for source in open_sources(str(path), "tags", ReadOptions(**options))]
    incoming = read_tag_files(None, sources, Catalogue(stored))
    build_catalogue(incoming.tags)
    return {tag.tag_id: tag for tag in incoming.tags}, incoming


def read_tags(path, content, **options):
    path.write_text(content)
    tags, _ = merge_files(path, **options)
    return tags


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", "id,name,parents\nfood,food,\nherbs,herbs,food\nplants,plants,None\nbasil,basil,herbs|plants\n"),
        ("t.csv", "child,parent\nherbs,food\nbasil,herbs\nbasil,plants\n"),
        ("t.txt", "food > herbs > basil\nplants > basil\n"),
        (
            "t.jsonl",
            '{"name":"food"}\n{"name":"plants"}\n{"name":"herbs","parents":["food"]}\n'
            '{"name":"basil","parents":["herbs","plants"]}',
        ),
    ],
    ids=["table", "edge list", "paths", "json lines"],
)
def test_each_format_gives_the_same_graph(tmp_path, name, content):
    parent_ids = {tag.name: tag.parent_ids for tag in read_tags(tmp_path / name, content).values()}
    assert parent_ids == {"food": (), "plants": (), "herbs": ("food",), "basil": ("herbs", "plants")}


@given(st.lists(st.sampled_from(["a", "b c", "c++", "知乎", "null", "x->y"]), min_size=2, unique=True))
def test_paths_round_trip(tmp_path_factory, names):
    tags = read_tags(tmp_path_factory.getbasetemp() / "paths.txt", " > ".join(names), encoding="utf-8")
    assert [tags[name].parent_ids for name in names] == [(), *((name,) for name in names[:-1])]


def test_omitted_fields_and_tags_keep_their_stored_values(tmp_path):
    stored = [Tag("1", "old", "text", ["2"], ["alias"]), Tag("2", "other")]
    assert read_tags(tmp_path / "t.csv", "id,name\n1,new\n", stored=stored) == {
        "1": Tag("1", "new", "text", ["2"], ["alias"], former_names=["old"]),
        "2": stored[1],
    }


def merge_twice(path, content, stored):
    """Return the catalogue after merging `content`, and check that merging it again changes nothing."""
    tags = read_tags(path, content, stored=stored)
    assert read_tags(path, content, stored=tags.values()) == tags
    return Catalogue(tags.values())


@pytest.mark.parametrize("content", ["name\nwok\n", "child,parent\nwok,pan\n", "path\npan > wok\n"])
def test_file_without_ids_can_use_former_names(tmp_path, content):
    stored = [Tag("1", "woks", former_names=["wok"]), Tag("pan", "pans", former_names=["pan"])]
    catalogue = merge_twice(tmp_path / "t.csv", content, stored)
    assert [(tag.tag_id, tag.name) for tag in catalogue.tags] == [("1", "woks"), ("pan", "pans")]


def test_swapped_names_refer_to_their_new_tags(tmp_path):
    content = "id,name,parents\n1,b,\n2,a,\n3,c,b\n"
    first, second, third = merge_twice(tmp_path / "t.csv", content, [Tag("1", "a"), Tag("2", "b")]).tags
    assert (first.former_names, second.former_names, third.parent_ids) == (("a",), ("b",), ("1",))


@pytest.mark.parametrize(
    "stored",
    [[Tag("1", "a"), Tag("2", "b")], [Tag("2", "b")], [Tag("2", "b", former_names=["a"])]],
    ids=["merged tag", "alias", "former name"],
)
def test_reversed_synonym_takes_effect(tmp_path, stored):
    for source, target in ("ab", "ba", "ab"):
        catalogue = merge_twice(tmp_path / "t.csv", f"synonym,master\n{source},{target}\n", stored)
        indices = catalogue.resolve_labels(pa.array([["a", "b", "2"]])).values
        assert [catalogue.tags[index].name for index in indices] == [target]
        stored = catalogue.tags


def test_synonym_moves_an_alias(tmp_path):
    stored = [Tag("1", "a", aliases=["x"]), Tag("2", "b")]
    catalogue = merge_twice(tmp_path / "t.csv", "synonym,master\nx,b\ny,b\n", stored)
    assert [tag.aliases for tag in catalogue.tags] == [(), ("x", "y")]


def test_tags_file_reverses_a_stored_merge(tmp_path):
    stored = [Tag("1", "a", merged_into="2"), Tag("2", "b")]
    assert merge_twice(tmp_path / "t.csv", "id,merged_into\n2,1\n", stored).successors.tolist() == [0, 0]


def test_placeholder_tag_is_merged_into_a_new_tag_with_its_name(tmp_path):
    assert read_tags(tmp_path / "t.csv", "id,name\n9,wok\n", stored=[Tag("wok", "wok")])["wok"].merged_into == "9"


def test_unknown_parent_error_has_its_id(tmp_path):
    with pytest.raises(QtagError, match="unknown parent '42'"):
        read_tags(tmp_path / "t.csv", "id,name,parent_ids\n1,a,42\n")


def test_escaped_cells_round_trip(tmp_path):
    names = ["=cmd()", "-5833678375673307423", "007", "'=quoted", "'tis", "plain"]
    assert [escape_cell(name)[0] for name in names] == ["'"] * 5 + ["p"]
    assert list(read_tags(tmp_path / "t.csv", "name\n" + "\n".join(map(escape_cell, names)))) == names


def test_read_catalogue_file_from_parquet(spark, tmp_path):
    pd.DataFrame({"id": [2, 1], "name": ["basil", "herbs"], "parent_id": [1, None]}).to_parquet(tmp_path / "t.parquet")
    catalogue = read_catalogue_file(spark, str(tmp_path / "t.parquet"))
    assert catalogue.tags == [Tag("1", "herbs"), Tag("2", "basil", parent_ids=["1"])]


SKOS = """@prefix s: <http://www.w3.org/2004/02/skos/core#> . @prefix o: <http://www.w3.org/2002/07/owl#> .
<a> a s:Concept; s:prefLabel "Food"@en, "Essen"@de; s:narrower <b> .
<b> a s:Concept; s:prefLabel "Bread"@en, "Brot"@de; s:altLabel "Loaf"@en .
<c> a s:Concept; s:prefLabel "Loaves"@en; o:deprecated true; <http://purl.org/dc/terms/isReplacedBy> <b> .
<d> a s:Concept; s:prefLabel "Obsolete"@en; o:deprecated true ."""


def test_skos_languages_parents_and_deprecation(tmp_path):
    food, bread, loaves, obsolete = read_tags(tmp_path / "t.ttl", SKOS, language="de").values()
    assert (bread.name, set(bread.aliases), bread.parent_ids) == ("Brot", {"Bread", "Loaf"}, (food.tag_id,))
    assert (loaves.merged_into, obsolete.retired) == (bread.tag_id, True)


def test_nested_xml_entity_is_an_error(tmp_path):
    with pytest.raises(QtagError, match="declares the XML entity 'b'"):
        read_tags(tmp_path / "t.rdf", '<!DOCTYPE r [<!ENTITY a "x"><!ENTITY b "&a;&a;">]><r>&b;</r>')


@needs_data
def test_real_tags_and_synonyms():
    directory = DATA / "formats/sede-tags-synonyms"
    tags, incoming = merge_files(directory / "TagSynonyms.csv", directory / "Tags.csv")
    assert len(tags) == 5000 and incoming.row_counts["read"] == 5000 + 5284
    assert sum(count for name, count in incoming.row_counts.items() if name.startswith("synonyms")) == 5284
    assert "c-sharp" in tags["9"].aliases and 0 < incoming.row_counts["synonyms_as_merges"] <= 112


@needs_data
def test_real_edge_list():
    tags, incoming = merge_files(DATA / "formats/edge-list-gb18030/topics.csv")
    assert (tags["19618774"].name, tags["19618774"].parent_ids, len(incoming.rejects)) == ("学科", ("19776749",), 4)


@needs_data
def test_real_skos_vocabulary():
    _, incoming = merge_files(DATA / "formats/skos/stw-skos.ttl.gz")
    tags = incoming.tags
    # One of the 1,151 deprecated entries is among the 6,244 that have the type skos:Concept.
    assert (len(tags), sum(bool(tag.retired or tag.merged_into) for tag in tags)) == (6244 + 1150, 1151)
    assert any(tag.name == "Small country model" and tag.merged_into.endswith("10043-4") for tag in tags)
    assert any(tag.name == "Inflation" and tag.parent_ids for tag in tags)
