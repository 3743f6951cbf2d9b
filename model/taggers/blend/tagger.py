"""`blend`: re-ranks candidates from the linear model, name matches and the tag graph, and stacks other taggers on top."""

__lazy_modules__ = ["qtag.model.taggers.blend.folds"]

from functools import cached_property
from typing import Any

import numpy as np

from qtag.model.data.dataset import Dataset, Examples
from qtag.model.data.feature_context import FeatureContext
from qtag.model.evaluation.calibration import MIN_VALIDATION_ROWS
from qtag.model.numeric.mlp import run_mlp
from qtag.model.numeric.ranking import NO_TAG, Ranking, select_top_k
from qtag.model.numeric.sparse import SparseRows
from qtag.model.runtime.arrays import Array, Arrays, add_prefix, select_prefix
from qtag.model.runtime.progress import log
from qtag.model.runtime.runner import Runner
from qtag.model.taggers import TAGGERS, get_tagger_class
from qtag.model.taggers.base import FitContext, SearchSpace, State, Tagger, TrainingHistory
from qtag.model.taggers.blend.features import CandidateFeaturizer, Candidates
from qtag.model.taggers.blend.folds import fit_reranker
from qtag.model.taggers.blend.stacker import build_stacker_features, fit_stacker
from qtag.model.taggers.linear.tagger import Linear
from qtag.model.text.batch import Batch
from qtag.schemas.errors import QtagError
from qtag.schemas.settings import Settings

_CANDIDATES_PER_MEMBER_SIGNAL = 6


def _fit_or_open_member(member: str, dataset: Dataset, runner: Runner, fit_context: FitContext) -> tuple[str, State]:
    """Return the model name and state of `member`: a model name to train, or a trained model's version or directory."""
    if member == "blend":
        raise QtagError("blend.members cannot contain 'blend'. Specify a trained blend by its version.")
    if member in TAGGERS:
        log.info("Training %s", member)
        return member, get_tagger_class(member).fit(dataset, runner, fit_context)
    name, tagger = fit_context.open_model(member)
    has_same_tags = tagger.context.catalogue.digest == dataset.context.catalogue.digest
    if not has_same_tags or tagger.context.vocabulary.words != dataset.context.vocabulary.words:
        raise QtagError(
            f"Model {member} in blend.members was trained on another dataset. Retrain it, or specify {name!r} instead."
        )
    return name, tagger.state


class Blend(Tagger):
    def __init__(self, context: FeatureContext, state: State) -> None:
        super().__init__(context, state)
        self._linear = Linear(context, State({}, select_prefix("linear", state.arrays)))
        self._first_stage_mlp = select_prefix("first", state.arrays)
        self._second_stage_mlp = select_prefix("second", state.arrays)
        self._stacker = select_prefix("joiner", state.arrays)
        self._members = [
            (name, get_tagger_class(name)(context, State(config, select_prefix(f"member{index}", state.arrays))))
            for index, (name, config) in enumerate(state.config["members"])
        ]

    @classmethod
    def fit(cls, dataset: Dataset, runner: Runner, fit_context: FitContext) -> State:
        validation, members = dataset.read_validation(), fit_context.settings.blend.members
        if members and len(validation.batch) < MIN_VALIDATION_ROWS:
            fit_context.notes.append(
                f"Left out {', '.join(members)}: too few validation questions to fit member weights."
            )
            members = []
        state = State({"members": []})
        for index, member in enumerate(members):
            name, member_state = _fit_or_open_member(member, dataset, runner, fit_context)
            state.config["members"].append((name, member_state.config))
            state.arrays |= add_prefix(f"member{index}", member_state.arrays)
        log.info("Training the linear model and the re-ranker")
        state.arrays |= fit_reranker(dataset, runner, fit_context)
        if members:
            state.arrays |= add_prefix("joiner", cls(dataset.context, state)._fit_stacker(validation))
        return state

    def _fit_stacker(self, validation: Examples) -> Arrays:
        chunks = [self._build_candidates(chunk) for chunk in validation.batch.iter_chunks(self.context.chunk_size)]
        tags, features = map(np.concatenate, zip(*chunks, strict=True))
        is_candidate = tags != NO_TAG
        return fit_stacker(features[is_candidate], validation.given_labels.contains(tags)[is_candidate])

    @cached_property
    def _featurizer(self) -> CandidateFeaturizer:
        return CandidateFeaturizer(self.context, select_prefix("statistics", self.state.arrays))

    def _build_candidates(self, batch: Batch) -> Candidates:
        """Run both re-ranker stages, and return the final candidates with the stacker's features."""
        featurizer = self._featurizer
        signals = self._linear.compute_signals(batch)
        rankings = featurizer.rank_signals(signals)
        tags, features = featurizer.generate_candidates(batch, signals, rankings)
        first_stage = Ranking(tags, run_mlp(self._first_stage_mlp, features))

        member_signals = [signal for _, member in self._members for signal in batch.get_cached(member.compute_signals)]
        member_rankings = [select_top_k(signal, _CANDIDATES_PER_MEMBER_SIGNAL) for signal in member_signals]
        member_tags = [ranking.tags for ranking in member_rankings]
        tags, features = featurizer.refine_candidates(batch, signals, rankings, first_stage, member_tags)
        logits = run_mlp(self._second_stage_mlp, features)

        log_label_counts = featurizer.tag_features[:, 0]
        stacker_features = build_stacker_features(
            logits, tags, log_label_counts, featurizer.is_unseen, member_signals, member_rankings
        )
        return Candidates(tags, stacker_features)

    def scores(self, batch: Batch) -> Array:
        """Return the logits of the candidate tags, and -inf for all other tags."""
        tags, features = self._build_candidates(batch)
        logits = features[..., 0]
        if self._stacker:  # members cannot score an unseen tag, so it keeps the re-ranker's logit
            logits = np.where(self._featurizer.is_unseen[tags], logits, run_mlp(self._stacker, features))
        scores = np.full((len(batch), len(self.context.catalogue)), -np.inf, np.float32)
        is_candidate = tags != NO_TAG
        scores[np.nonzero(is_candidate)[0], tags[is_candidate]] = logits[is_candidate]
        return scores

    def get_members(self) -> list[tuple[str, Tagger]]:
        return self._members

    def compute_review_logits(self, batch: Batch) -> Array | None:
        """Return the first member's label logits, or None. The SVMs overfit training labels."""
        member_logits = (member.get_label_logits(batch) for _, member in self._members)
        return next((logits for logits in member_logits if logits is not None), None)

    def get_tag_centroids(self) -> SparseRows:
        return self._linear.get_tag_centroids()

    def get_cooccurrence(self, tag: int) -> dict[int, float]:
        relations = self._featurizer.relations
        entries = slice(*relations.cooccurring.offsets[tag : tag + 2])
        tags, rates = relations.cooccurring.values[entries], relations.cooccurrence_rates[entries]
        return dict(zip(tags.tolist(), rates.tolist(), strict=True))

    @classmethod
    def get_training_histories(cls, name: str, config: dict[str, Any]) -> dict[str, TrainingHistory]:
        histories: dict[str, TrainingHistory] = {}
        for member_name, member_config in config["members"]:
            histories |= get_tagger_class(member_name).get_training_histories(member_name, member_config)
        return histories

    @classmethod
    def get_search_space(cls, settings: Settings) -> SearchSpace:
        search_space = Linear.get_search_space(settings)
        for member in settings.blend.members:
            # A trained model has no settings to search, and `fit` rejects "blend".
            if member in TAGGERS and member != "blend":
                search_space |= get_tagger_class(member).get_search_space(settings)
        return search_space
