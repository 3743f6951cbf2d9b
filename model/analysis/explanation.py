"""Explains any tagger's suggestions by occlusion: each token is removed in turn, and the question is scored again."""

from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from qtag.model.predictor import Predictor
from qtag.model.runtime.arrays import Array
from qtag.model.text.batch import Batch
from qtag.model.text.han import is_han
from qtag.model.text.tokenizer import Word
from qtag.model.text.word_analyzer import is_lone_letter

_MAX_IMPORTANT_TOKENS = 3
# A token whose importance is below this fraction of the highest is treated as noise.
_MIN_RELATIVE_IMPORTANCE = 0.25
_MIN_RELATED_SCORE = 0.1
_MIN_COOCCURRENCE = 0.1


class _Field(NamedTuple):
    """A title or a description."""

    text: str  # cleaned and lowercase
    words: list[Word]

    def join_tokens(self, removed_token: str | None = None) -> str:
        return " ".join(word.token for word in self.words if word.token != removed_token)

    def remove_token(self, token: str | None) -> str:
        """Return `text` with spaces in place of each word whose token is `token`."""
        text = self.text
        for word in self.words:
            if word.token == token:
                text = text[: word.start] + " " * len(word.surface) + text[word.end :]
        return text


def _compute_importances(predictor: Predictor, fields: list[_Field], tokens: list[str], tags: list[int]) -> Array:
    """Return the [tokens, tags] decrease in each tag's score when each token is removed."""
    titles, descriptions, texts = [], [], []
    for removed_token in [None, *tokens]:
        titles.append(fields[0].join_tokens(removed_token))
        descriptions.append(fields[1].join_tokens(removed_token))
        texts.append("\n".join(field.remove_token(removed_token) for field in fields))
    chunks = Batch(titles, descriptions, texts).iter_chunks(predictor.context.chunk_size)
    scores = np.concatenate([predictor.compute_raw_scores(chunk)[:, tags] for chunk in chunks])
    # A tag that is no longer a candidate scores -inf. Replace that with the lowest finite score.
    scores = np.maximum(scores, scores[np.isfinite(scores)].min(initial=0))
    return scores[0] - scores[1:]


def _extract_phrases(fields: list[_Field], importances: dict[str, float]) -> list[str]:
    """Return the runs of adjacent important tokens, by descending importance, omitting those that add no token."""
    top_tokens = sorted(importances, key=lambda token: -importances[token])[:_MAX_IMPORTANT_TOKENS]
    threshold = _MIN_RELATIVE_IMPORTANCE * max([0, *importances.values()])
    important_tokens = {token for token in top_tokens if importances[token] > threshold}
    runs = [
        _Field(field.text, list(run))
        for field in fields
        for is_important, run in groupby(field.words, lambda word: word.token in important_tokens)
        if is_important
    ]

    def sum_importances(run: _Field) -> float:
        return sum(importances[token] for token in dict.fromkeys(word.token for word in run.words))

    phrases, covered_tokens = [], set[str]()
    for run in sorted(runs, key=sum_importances, reverse=True):
        if new_tokens := {word.token for word in run.words} - covered_tokens:
            phrase = run.text[run.words[0].start : max(word.end for word in run.words)]
            phrases.append(" ".join(phrase.split()))
            covered_tokens |= new_tokens
    return phrases


def _find_matching_names(predictor: Predictor, tag: int, fields: list[_Field]) -> list[str]:
    """Return those of the tag's name and aliases that occur in `fields`, other than across a word boundary."""
    entry = predictor.catalogue.tags[tag]
    names = zip([entry.name, *entry.aliases], predictor.context.name_tokens[tag], strict=True)
    texts = [f" {field.join_tokens()} " for field in fields]
    # A Han name can be part of a longer word. Any other name starts and ends at a space.
    patterns = {
        name: ("" if is_han(tokens) else " ") + tokens + ("" if is_han(tokens[-1]) else " ")
        for name, tokens in names
        if tokens and not is_lone_letter(tokens)
    }
    return [name for name, pattern in patterns.items() if any(pattern in text for text in texts)]


def _describe_relation(predictor: Predictor, tag: int, other_tag: int) -> str | None:
    """Return how `other_tag` is related to `tag`, or None if it is not."""
    parents = predictor.catalogue.graph.parents
    if other_tag in parents[tag]:
        return "parent"
    if tag in parents[other_tag]:
        return "child"
    if predictor.model.tagger.get_cooccurrence(other_tag).get(tag, 0) >= _MIN_COOCCURRENCE:
        return "often used with it"
    return None


def explain_suggestions(
    predictor: Predictor, title: str | None, description: str | None = None
) -> list[dict[str, Any]]:
    """Return the suggestions, each with `why`: its important `phrases`, its `names` in the text, and `related` tags."""
    suggestions, tokenizer = predictor.suggest(title, description), predictor.context.tokenizer
    if not suggestions:
        return []
    fields = [
        _Field(text.lower(), tokenizer.split_words(text)) for text in tokenizer.clean_question(title, description)
    ]
    tokens = list(dict.fromkeys(word.token for field in fields for word in field.words))
    tags = [predictor.catalogue.index_by_id[suggestion["tag_id"]] for suggestion in suggestions]
    importances = _compute_importances(predictor, fields, tokens, tags)
    explained = []
    for column, (tag, suggestion) in enumerate(zip(tags, suggestions, strict=True)):
        explanation = {
            "phrases": _extract_phrases(fields, dict(zip(tokens, importances[:, column].tolist(), strict=True))),
            "names": _find_matching_names(predictor, tag, fields),
            "related": [
                f"{other['tag_name']} ({relation})"
                for other_tag, other in zip(tags, suggestions, strict=True)
                if other["score"] >= _MIN_RELATED_SCORE and (relation := _describe_relation(predictor, tag, other_tag))
            ],
        }
        explained.append({**suggestion, "why": explanation})
    return explained
