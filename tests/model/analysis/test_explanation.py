import numpy as np

from qtag.model import load
from qtag.model.analysis.explanation import explain_suggestions
from qtag.model.predictor import Predictor
from qtag.model.trained_model import TrainedModel
from qtag.schemas.settings import ScoringSettings


def test_explain_suggestions_phrases_affect_score_more_than_other_words(blend_directory, site):
    predictor = Predictor(TrainedModel.open(blend_directory), ScoringSettings(top_k=30))

    def compute_score_drop(suggestion, words, removed_words):
        suggestions = predictor.suggest(" ".join(word for word in words if word not in removed_words))
        return suggestion["score"] - sum(tag["score"] for tag in suggestions if tag["tag_id"] == suggestion["tag_id"])

    rng, phrase_drops, control_drops = np.random.default_rng(0), [], []
    titles = [title for title in site.get_split("test").titles if title.isascii() and "<" not in title]
    for title in titles[:30]:
        suggestion, words = explain_suggestions(predictor, title)[0], title.lower().rstrip("?").split()
        phrase_words = set(" ".join(suggestion["why"]["phrases"]).split())
        control_words = set(rng.choice(sorted(set(words) - phrase_words), len(phrase_words), replace=False))
        phrase_drops.append(compute_score_drop(suggestion, words, phrase_words))
        control_drops.append(compute_score_drop(suggestion, words, control_words))
    assert np.mean(phrase_drops) > np.mean(control_drops) + 0.2


def test_explain_suggestions_reports_matching_alias(blend_directory):
    suggestions = explain_suggestions(load(blend_directory), "Can I fix gardens?")
    explanation = {suggestion["tag_id"]: suggestion["why"] for suggestion in suggestions}["t2"]
    assert explanation["names"] == ["garden"]
    assert "gardens" in explanation["phrases"][0]
