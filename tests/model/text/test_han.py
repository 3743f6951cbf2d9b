from qtag.model.text.han import split_units


def test_split_units_splits_only_han_tokens():
    assert split_units(["学习", "python", "ラーメン", "𠮷野"]) == ["学", "习", "python", "ラーメン", "𠮷", "野"]
