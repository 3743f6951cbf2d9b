"""F_rank of qtag's models and of PECOS, Omikuji and fastText, on the same splits. Peers are tuned on validation."""

from typing import Any

import numpy as np
from common import Site, create_parser, measure_f_rank, predict_top_tags, to_tag_matrix

from qtag.model.analysis.comparison import LabelledQuestions, measure_model
from qtag.model.evaluation.metrics import bootstrap_f_rank, compute_question_statistics, compute_sample_f_rank
from qtag.model.runtime.arrays import Array
from qtag.model.runtime.formatting import format_table
from qtag.schemas.settings import EncoderSettings, load_settings

SITE_NAMES = ["zhihu-multilabel", "se-cooking", "se-physics-titles", "biotools-edam", "baidu-tiku"]
PEER_NAMES = ["PECOS", "Omikuji", "fastText"]


def format_f_rank(statistics: Array, baseline: Array | None = None) -> str:
    """Format F_rank, or its paired difference from `baseline`, with the 95% confidence interval."""
    low, high = bootstrap_f_rank(statistics, baseline)
    f_rank = compute_sample_f_rank(statistics)
    estimate = f"{f_rank:.3f}" if baseline is None else f"{f_rank - compute_sample_f_rank(baseline):+.3f}"
    return f"{estimate} ({low:.3f}, {high:.3f})"


def measure_fast_path(site: Site, test: LabelledQuestions, fast_tags: Array) -> dict[str, str]:
    """Compare `fast_tags`, from `profit`'s quantized inference, with the same model's predictions in torch."""
    torch_model = site.load_model("profit")
    torch_model.tagger.use_device("cpu")
    torch_tags = predict_top_tags(torch_model, test)
    overlap = np.mean((fast_tags[:, :, None] == torch_tags[:, None]).any(2))
    f_rank_change = measure_f_rank(fast_tags, test.labels) - measure_f_rank(torch_tags, test.labels)
    return {
        "profit's fast path: same top-5 tags": f"{overlap:.2%}",
        "profit's fast path: change in F_rank": f"{f_rank_change:+.4f}",
    }


def measure_site(site: Site, peer_names: list[str], encoder: EncoderSettings | None) -> dict[str, Any]:
    """Return the site's column of the results table, by row name."""
    test = site.select_split("test")
    tags = {name: to_tag_matrix(site.tune_peer(name)["test"]) for name in peer_names}
    models = {"linear": site.load_model("linear"), "profit": site.load_model("profit"), "blend": site.load_blend()}
    if encoder:
        encoder_overrides = {f"encoder.{key}": value for key, value in encoder}
        models["blend + encoder"] = site.load_blend("encoder", overrides=encoder_overrides)
        models["blend, encoder's word vectors"] = site.load_model("blend", {"vectors.encoder": encoder.name})
    tags |= {name: predict_top_tags(model, test) for name, model in models.items()}
    statistics = {name: compute_question_statistics(matrix, test.labels) for name, matrix in tags.items()}
    cells: dict[str, Any] = {name: format_f_rank(values) for name, values in statistics.items()}
    if peer_names:
        best_peer = max((statistics[name] for name in peer_names), key=compute_sample_f_rank)
        cells["blend minus the best peer"] = format_f_rank(statistics["blend"], best_peer)
    cells["blend's calibration error"] = measure_model(models["blend"], test)["calibration_error"]
    return cells | measure_fast_path(site, test, tags["profit"])


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--sets", nargs="+", default=SITE_NAMES)
    parser.add_argument("--peers", nargs="*", default=PEER_NAMES)
    parser.add_argument(
        "--encoder", nargs="*", default=[], help="data sets on which to also measure the sentence encoder"
    )
    parser.add_argument("--set", action="append", default=[], metavar="encoder.KEY=VALUE")
    arguments, columns = parser.parse_args(), {}
    encoder = load_settings(None, arguments.set).encoder
    for name in arguments.sets:
        site = Site.from_directory(arguments.data / name, arguments.work)
        columns[name] = measure_site(site, arguments.peers, encoder if name in arguments.encoder else None)
    row_names = dict.fromkeys(row for cells in columns.values() for row in cells)
    print(format_table([{"": row, **{name: cells.get(row) for name, cells in columns.items()}} for row in row_names]))


if __name__ == "__main__":
    main()
