"""`released/format-1` is a small `blend` that 0.1.0 trained on the synthetic site. Never regenerate it."""

import json
from pathlib import Path

import pytest

from qtag.model import load

RELEASED = Path(__file__).with_name("released")


def test_format_1_model_reproduces_its_recorded_suggestions():
    predictor = load(RELEASED / "format-1")
    cases = json.loads((RELEASED / "format-1-suggestions.json").read_text("utf-8"))
    assert len(cases) == 20
    for case in cases:
        scores = {tag["tag_id"]: tag["score"] for tag in predictor.suggest(case["title"])}
        assert {tag_id: scores.get(tag_id) for tag_id in case["best"]} == pytest.approx(case["best"], abs=0.01)
