import re
from dataclasses import replace
from pathlib import Path

import pytest

from qtag.model import load
from qtag.model.predictor import Predictor
from qtag.model.taxonomy.catalogue import Catalogue, Tag
from qtag.model.trained_model import TrainedModel
from qtag.schemas.errors import QtagError
from qtag.schemas.settings import ScoringSettings

QUESTION = "Why does my camera need a garden engine?"


def get_tag_ids(suggestions):
    return [suggestion["tag_id"] for suggestion in suggestions]


@pytest.fixture(scope="module")
def baseline(blend_directory):
    """The suggestions for QUESTION with the training catalogue and the default settings."""
    return load(blend_directory).suggest(QUESTION)


@pytest.fixture
def create_predictor(blend_directory, site):
    def create(added_tags=(), changes_by_id=None):
        tags = [replace(tag, **(changes_by_id or {}).get(tag.tag_id, {})) for tag in site.catalogue.tags]
        return Predictor(TrainedModel.open(blend_directory, Catalogue([*added_tags, *tags])))

    return create


def test_suggest_matches_new_tag_by_name_or_alias(create_predictor):
    predictor = create_predictor([Tag("new", "sourdough starter", parent_ids=["t1"], aliases=["酸面团"])])
    assert "new" in get_tag_ids(predictor.suggest("How do I feed a sourdough starter?"))
    assert "new" in get_tag_ids(predictor.suggest("如何保存酸面团？"))
    assert "new" not in get_tag_ids(predictor.suggest(QUESTION))


def test_suggest_excludes_retired_tag(create_predictor, baseline):
    retired_id = baseline[0]["tag_id"]
    suggestions = create_predictor(changes_by_id={retired_id: {"retired": True}}).suggest(QUESTION)
    assert retired_id not in get_tag_ids(suggestions)
    assert len(suggestions) == 5


def test_suggest_gives_merged_tag_score_to_successor(create_predictor, baseline):
    merged_id = baseline[0]["tag_id"]
    predictor = create_predictor([Tag("successor", "successor")], {merged_id: {"merged_into": "successor"}})
    suggestions = predictor.suggest(QUESTION)
    assert merged_id not in get_tag_ids(suggestions)
    assert suggestions[0]["tag_id"] == "successor"
    assert suggestions[0]["accepted"]
    assert suggestions[0]["score"] == pytest.approx(baseline[0]["score"], abs=0.01)


def test_suggest_excludes_blocked_tag(blend_directory, baseline):
    scoring = ScoringSettings(blocked_tags=[baseline[1]["tag_name"]], top_k=3)
    suggestions = Predictor(TrainedModel.open(blend_directory), scoring).suggest(QUESTION)
    assert get_tag_ids(suggestions) == [baseline[rank]["tag_id"] for rank in (0, 2, 3)]


def test_suggest_excludes_tags_below_min_score(blend_directory, baseline):
    scoring = ScoringSettings(min_score=baseline[1]["score"] - 1e-6)
    suggestions = Predictor(TrainedModel.open(blend_directory), scoring).suggest(QUESTION)
    assert get_tag_ids(suggestions) == get_tag_ids(baseline)[:2]


def test_suggest_applies_the_acceptance_settings(blend_directory, baseline):
    thresholds = {suggestion["tag_id"]: 0 for suggestion in baseline}
    scoring = ScoringSettings(suggest_only_tags=[baseline[0]["tag_id"]], tag_thresholds=thresholds, max_accepted=3)
    suggestions = Predictor(TrainedModel.open(blend_directory), scoring).suggest(QUESTION)
    assert [suggestion["accepted"] for suggestion in suggestions] == [False, True, True, True, False]


@pytest.mark.parametrize("is_format_1", [False, True])
def test_unmet_target_suggests_but_accepts_nothing(blend_directory, is_format_1):
    model = TrainedModel.open(
        str(Path(__file__).with_name("released") / "format-1") if is_format_1 else blend_directory
    )
    assert (model.validation is None) == is_format_1
    predictor = Predictor(model, ScoringSettings(target_precision=0.999))
    assert [suggestion["accepted"] for suggestion in predictor.suggest(QUESTION)] == [False] * 5
    with pytest.raises(QtagError, match=r"highest target .* 0\.\d\d\.") as error:
        predictor.require_threshold()
    max_target = float(re.findall(r"0\.\d+", str(error.value))[-1])
    estimate = Predictor(model, ScoringSettings(target_precision=max_target)).estimate_precision()
    assert 0.5 < max_target <= estimate.precision_interval[0] < estimate.expected_precision
