import pickle

import numpy as np
import pytest

from qtag.model.evaluation.acceptance import AcceptancePolicy
from qtag.model.numeric.ranking import NO_TAG, Ranking
from qtag.model.taxonomy.catalogue import Catalogue, Tag
from qtag.schemas.settings import ScoringSettings

CATALOGUE = Catalogue([*(Tag(name, name) for name in "abcd"), Tag("old", "old", merged_into="a")])
RANKING = Ranking(np.array([[0, 1, 2, 3, NO_TAG]]), np.array([[0.9, 0.7, 0.6, 0.2, 0]], np.float32))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, "abc"),
        ({"tag_thresholds": {"a": 0.95, "d": 0.1}}, "bcd"),
        ({"tag_thresholds": {"old": 0.95, "a": 0.1}}, "bc"),
        ({"suggest_only_tags": ["old"], "tag_thresholds": {"a": 0.1}}, "bc"),
        ({"max_accepted": 1}, "a"),
        ({"max_accepted": 1, "suggest_only_tags": ["a"]}, "b"),
        ({"top_k": 2, "suggest_only_tags": ["a"]}, "b"),
        ({"top_k": 2, "blocked_tags": ["old"]}, "bc"),
        ({"min_score": 0.65}, "ab"),
    ],
)
def test_policy_applies_each_setting_and_follows_merges(settings, expected):
    policy = AcceptancePolicy.from_settings(ScoringSettings(**settings), CATALOGUE, 0.5)
    accepted = pickle.loads(pickle.dumps(policy)).accept(RANKING)
    assert "".join(CATALOGUE.ids[tag] for tag in RANKING.tags[accepted]) == expected


def test_policy_without_a_threshold_accepts_nothing():
    policy = AcceptancePolicy.from_settings(ScoringSettings(tag_thresholds={"a": 0.1}), CATALOGUE, None)
    assert not policy.accept(RANKING).any()
