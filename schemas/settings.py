"""Every setting, with its default and range. `None` selects a default that depends on the data or the model."""

import re
import tomllib
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

from qtag.schemas.errors import QtagError

Fraction = Annotated[float, Field(ge=0, le=1)]
DropoutRate = Annotated[float, Field(ge=0, lt=1)]
# TOML has no null, so a remembered setting is cleared with the text "none".
_NoneAsText = BeforeValidator(lambda value: None if value in ("none", "") else value)
GraphMode = Literal["top-down", "down-top", "both", "gcn", "none"]
# The settings whose values can contain credentials. No message quotes them.
_SECRET_PREFIXES = ("spark.conf", "spark.jars", "spark.repositories", "mlflow_uri")


class Section(BaseModel):
    """An immutable table of settings that rejects unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True)


class IngestSettings(Section):
    max_rejected_share: Fraction = 0.05
    max_unknown_label_share: Fraction = 0.05
    max_deleted_share: Fraction = 0.1
    mark_pushed_tags: bool = True


class TextSettings(Section):
    segmenter: Literal["rjieba", "jieba"] = "rjieba"
    dictionary: str | None = None
    stem: bool = True
    drop_code: bool = False
    max_description_chars: NonNegativeInt = 3000


class DatasetSettings(Section):
    validation_share: Annotated[float, Field(ge=0, le=0.45)] = 0.1
    test_share: Annotated[float, Field(ge=0, le=0.45)] = 0.1
    min_word_count: PositiveInt = 2
    max_words: PositiveInt = 200_000
    complete_paths: bool = True
    drop_labels: list[str] = []


class VectorSettings(Section):
    width: PositiveInt | None = None
    file: str | None = None
    encoder: str | None = None
    tokens: NonNegativeInt = 10_000_000


class TrainSettings(Section):
    model: str = "blend"
    workers: PositiveInt = 1
    device: Literal["auto", "cpu", "cuda"] = "auto"
    epochs: PositiveInt | None = None
    max_steps: PositiveInt | None = None
    batch_size: Annotated[int, Field(ge=4)] | None = None
    learning_rate: PositiveFloat | None = None
    patience: PositiveInt = 3
    time_budget_seconds: PositiveFloat | None = None
    worker_timeout_seconds: PositiveFloat = 600
    warm_start: str | None = None


class NetworkSettings(Section):
    filters: PositiveInt | None = None
    widths: Annotated[list[Annotated[int, Field(ge=1, le=16)]], Field(min_length=1)] | None = None
    hidden: PositiveInt | None = None
    dropout: DropoutRate | None = None
    word_dropout: DropoutRate | None = None
    description: bool | None = None
    graph: GraphMode | None = None
    table_megabytes: NonNegativeInt = 512


class LinearSettings(Section):
    c: PositiveFloat = 0.2
    negatives: PositiveFloat = 1.0
    max_positives: PositiveInt = 20_000
    min_weight: Annotated[float, Field(ge=0)] = 0.025


class BlendSettings(Section):
    members: list[str] = ["profit"]
    held_out_questions: PositiveInt = 20_000


class EncoderSettings(Section):
    name: str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    max_tokens: PositiveInt = 128


class LdaSettings(Section):
    iterations: PositiveInt = 30
    alpha: PositiveFloat = 0.1
    eta: PositiveFloat = 0.01
    added_labels: NonNegativeInt = 5
    questions_per_worker: PositiveInt = 200_000


class ScoringSettings(Section):
    top_k: Annotated[int, Field(ge=1, le=50)] = 5
    min_score: Fraction = 0.0
    target_precision: Annotated[Fraction | None, _NoneAsText] = None
    blocked_tags: list[str] = []
    suggest_only_tags: list[str] = []
    tag_thresholds: dict[str, Annotated[Fraction | None, _NoneAsText]] = {}
    max_accepted: Annotated[PositiveInt | None, _NoneAsText] = None

    def merge_explicit(self, overrides: "ScoringSettings") -> Self:
        """Return a copy with the fields that `overrides` sets explicitly. `tag_thresholds` merges tag by tag."""
        values = overrides.model_dump(exclude_unset=True)
        if overrides.tag_thresholds:
            thresholds = self.tag_thresholds | overrides.tag_thresholds
            values["tag_thresholds"] = {tag: value for tag, value in thresholds.items() if value is not None}
        return self.model_copy(update=values)


class GateSettings(Section):
    margin: Fraction = 0.02
    require_approval: bool = False


class AlarmSettings(Section):
    accuracy_drop: Fraction = 0.15
    volume_factor: Annotated[float, Field(gt=1)] = 4.0


class RetentionSettings(Section):
    exports: PositiveInt = 3
    datasets: PositiveInt = 2
    models: PositiveInt = 5
    hours: Annotated[int, Field(ge=48)] = 168


class SparkSettings(Section):
    master: str = "local[*]"
    driver_memory: str = "4g"
    jars: list[str] = []
    repositories: list[str] = []
    conf: dict[str, str | bool] = {}


class Settings(Section):
    seed: NonNegativeInt = 0
    lease_wait_seconds: Annotated[float, Field(ge=0)] = 0
    catalog_database: Annotated[str, Field(pattern=r"^\w+$")] | None = None
    mlflow_uri: str | None = None
    ingest: IngestSettings = IngestSettings()
    text: TextSettings = TextSettings()
    dataset: DatasetSettings = DatasetSettings()
    vectors: VectorSettings = VectorSettings()
    train: TrainSettings = TrainSettings()
    network: NetworkSettings = NetworkSettings()
    linear: LinearSettings = LinearSettings()
    blend: BlendSettings = BlendSettings()
    encoder: EncoderSettings = EncoderSettings()
    lda: LdaSettings = LdaSettings()
    scoring: ScoringSettings = ScoringSettings()
    gate: GateSettings = GateSettings()
    alarms: AlarmSettings = AlarmSettings()
    retention: RetentionSettings = RetentionSettings()
    spark: SparkSettings = SparkSettings()

    def with_overrides(self, overrides: dict[str, Any]) -> Self:
        """Return a validated copy in which each dotted key of `overrides` is replaced."""
        tree = self.model_dump(exclude_unset=True)
        for key, value in overrides.items():
            *sections, name = key.split(".", 2)  # Spark's own keys, under spark.conf, contain dots
            table = tree
            for section in sections:
                table = table.setdefault(section, {})
                if not isinstance(table, dict):
                    raise QtagError(_format_unknown_setting(key))
            table[name] = value
        return self.validate_tree(tree, "--set")

    def dump_without_secrets(self) -> dict[str, Any]:
        """Return the settings that are safe to store. `spark` and `mlflow_uri` can contain credentials."""
        return self.model_dump(exclude={"spark", "mlflow_uri"})

    @classmethod
    def validate_tree(cls, tree: dict[str, Any], source: str) -> Self:
        """Build settings from nested dicts. Raise QtagError, naming `source` and the first invalid key."""
        try:
            return cls.model_validate(tree)
        except ValidationError as error:
            first_error = error.errors()[0]
            key = ".".join(map(str, first_error["loc"]))
            if first_error["type"] == "extra_forbidden":
                raise QtagError(f"{source}: {_format_unknown_setting(key)}") from None
            is_secret = key == "spark" or key.startswith(_SECRET_PREFIXES)
            if key.startswith("spark.conf."):
                key = key.rpartition(".")[0]  # pydantic appends the member of the union that it tried
            subject = f"the value of {key}" if is_secret else f"{key} = {first_error['input']!r}"
            raise QtagError(f"{source}: {subject} is not allowed. {first_error['msg']}.") from None


def list_setting_names() -> list[str]:
    """Return the dotted key of every setting."""
    names = []
    for name, value in Settings():
        names += [f"{name}.{key}" for key, _ in value] if isinstance(value, Section) else [name]
    return names


def _format_unknown_setting(key: str) -> str:
    names = list_setting_names()
    suggestions = [name for name in names if name.endswith(f".{key}")] or get_close_matches(key, names, n=1)
    hint = f"Did you mean {suggestions[0]!r}?" if suggestions else "See docs/settings.md."
    return f"unknown setting {key!r}. {hint}"


def parse_assignment(assignment: str) -> tuple[str, Any]:
    """Parse `key=value`. A value that is not valid TOML is returned as a string."""
    key, separator, text = assignment.partition("=")
    if not separator or re.search(r"[\s:]", key.strip()) or text == "=":
        # A value may have run into the key, so only the name of a known setting is quoted.
        name = max((name for name in list_setting_names() if assignment.startswith(name)), key=len, default=None)
        subject = f"--set {name}" if name else "A --set argument"
        raise QtagError(f"{subject} has no value, or no '=' after its key. Write it as key=value.")
    try:
        return key.strip(), tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return key.strip(), text


def load_settings(config: str | None = None, assignments: Sequence[str] = ()) -> Settings:
    """Return the defaults, overridden by the TOML file `config` and then by the `key=value` assignments."""
    settings = Settings()
    if config and "=" in config and not Path(config).exists():
        raise QtagError("--config takes a TOML file. Pass a key=value setting with --set.")
    if config:
        try:
            settings = Settings.validate_tree(tomllib.loads(Path(config).read_text("utf-8-sig")), config)
        except (OSError, ValueError) as error:
            raise QtagError(f"Cannot read the settings in {config}: {error}. --config takes a TOML file.") from None
    return settings.with_overrides(dict(map(parse_assignment, assignments)))
