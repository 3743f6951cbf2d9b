"""Infers, once per input, how labels are separated and whether they are tag ids or names."""

import ast
import re
import warnings
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Literal, NamedTuple

from qtag.jobs.ingestion.readers.values import JSON_DECODER, LABEL_OBJECT_SEPARATOR, convert_to_labels
from qtag.jobs.ingestion.validation import NULL_TEXTS, WHOLE_FLOAT_PATTERN
from qtag.model.numeric.ranking import NO_TAG
from qtag.model.taxonomy.catalogue import NAME_PREFIX, Catalogue, Tag
from qtag.schemas.errors import QtagError
from qtag.schemas.tables import MAX_GRAPH_DEPTH

# In order of precedence.
_PUNCTUATION = {"pipe": "|｜", "semicolon": ";；", "comma": ",，、", "newline": "\n"}
_SEPARATOR_CHARACTERS = _PUNCTUATION | {"punctuation": "".join(_PUNCTUATION.values()), "space": " \t\n\u3000"}
_QUOTED_ITEM = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
# NumPy 2 prints a scalar with its type, as in np.str_('wok').
_LIST_ITEM = re.compile(rf"(?:np\.\w+\(|u)?({_QUOTED_ITEM})\)?|np\.\w+\(([^()]*)\)|([^\s,][^,]*)", re.DOTALL)
# As JSON, Python, NumPy, DuckDB, PostgreSQL and R print a list.
_LIST_CELL = re.compile(
    r"""(?:array\()?\[(.*)\](?:,\s*dtype=[^,]*\))?|\{(.*)\}|(?:c|set)?\(((?:["'\d]|np\.).*|)\)""", re.DOTALL
)
_MAX_REPORTED_LABEL_CHARS = 200
_LABEL_PATH_SEPARATOR = re.compile(r"(?<=[^#])##(?=[^#\s])|\s>\s")


def _parse_literal(text: str) -> object:
    """Parse JSON or a Python literal. Raise ValueError for any other text."""
    with suppress(ValueError, RecursionError):
        return JSON_DECODER.decode(text)
    try:
        with warnings.catch_warnings(action="ignore"):  # of invalid escape sequences
            return ast.literal_eval(text)
    except SyntaxError, TypeError, MemoryError, RecursionError:
        raise ValueError(text) from None


def _parse_list(cell: str, items_text: str) -> list[str]:
    if re.match(r"""[\[\s]*\{\s*["'][^"']*["']\s*:""", cell):  # label objects
        try:
            return convert_to_labels(_parse_literal(cell))
        except (ValueError, RecursionError, QtagError) as error:
            raise QtagError(f"Cannot read labels from {cell!r:.200}. Write their names as a JSON list.") from error
    if re.fullmatch(r"[-\d.\s]*", items_text):  # NumPy prints no commas
        return [item.removesuffix(".") for item in items_text.split()]
    if re.fullmatch(r"(?:\[[^][]+\]\s*){2,}", cell):
        return re.findall(r"\[([^][]+)\]", cell)
    null_items, labels = ("NULL", "null", "None", "nan") if re.search("['\"]", cell) else ("NULL", "null", "None"), []
    for quoted, typed, bare in _LIST_ITEM.findall(items_text):
        if quoted:
            try:
                labels += convert_to_labels(_parse_literal(quoted))
            except ValueError:
                labels.append(re.sub(r"\\(.)", r"\1", quoted[1:-1]))
        elif bare.strip() not in null_items:
            labels.append(typed or bare)
    return labels


def _match_list(cell: str) -> str | None:
    """Return the text of the items, if `cell` is a printed list."""
    return "".join(filter(None, match.groups())) if (match := _LIST_CELL.fullmatch(cell)) else None


def split_labels(cell: str, separator: str) -> list[str]:
    """Return the distinct labels in `cell`. `separator` is a name, such as `pipe` or `list`."""
    if LABEL_OBJECT_SEPARATOR in cell:
        return [cell]
    cell = cell.strip()
    if separator == "angle":
        labels = re.split(r">[\s,;]*<", cell.removeprefix("<").removesuffix(">"))
    elif separator == "list" and (items_text := _match_list(cell)) is not None:
        labels = _parse_list(cell, items_text)
    elif characters := _SEPARATOR_CHARACTERS.get(separator):
        labels = re.split(f"[{re.escape(characters)}]", cell)
    else:
        labels = [cell]
    stripped_labels = (label if LABEL_OBJECT_SEPARATOR in label else label.strip() for label in labels)
    return list(dict.fromkeys(filter(None, stripped_labels)))


def find_null_cells(
    cells: Collection[str], separator: str, known_labels: Collection[str], has_lowercase_nulls: bool = False
) -> set[str]:
    """Return the texts that mean no labels when they fill a cell: those that are not a tag, nor listed with others.

    `null` is a common tag and a rare marker, so it counts only if `has_lowercase_nulls` in another column.
    """
    null_cells = set(NULL_TEXTS)
    if separator in ("angle", "list"):  # a label would be in brackets
        return null_cells - {"<NA>"} if separator == "angle" else null_cells
    listed_labels = {label for cell in cells if cell not in null_cells for label in split_labels(cell, separator)}
    null_cells -= listed_labels if has_lowercase_nulls else {*listed_labels, "null"}
    return {cell for cell in null_cells if cell not in known_labels}


def _check_punctuation(cells: list[str], candidates: list[str], source: str) -> None:
    """Raise QtagError unless the other candidates look like parts of names that the first one separates."""
    first, *others = ({cell for cell in cells if not set(cell).isdisjoint(_PUNCTUATION[name])} for name in candidates)
    for name, other in zip(candidates[1:], others, strict=True):
        if other.isdisjoint(first) or len(other - first) > len(first):
            raise QtagError(
                f"{source} has label cells such as {min(first, key=len)!r:.80} and {min(other - first, key=len)!r:.80}. "
                f"Pass --label-separator {candidates[0]}, {name}, or punctuation to split at either."
            )


def _is_space_separated(cells: list[str]) -> bool:
    """Distinguish `python pandas` from `visual studio`: label lists are longer, and their words recur."""
    word_lists = [cell.split() for cell in cells]
    cell_counts = Counter(word for words in word_lists for word in set(words))
    lengths = list(map(len, word_lists))
    return max(lengths) >= 4 and max(cell_counts.values()) >= 3 and sum(lengths) >= 2 * len(lengths)


def detect_separator(
    cells: Collection[str], known_labels: Collection[str], source: str, one_per_row: bool = False
) -> str:
    """Return the separator's name, from an input's distinct cells. Raise QtagError if spaces are ambiguous."""
    cells = [cell.strip() for cell in cells if LABEL_OBJECT_SEPARATOR not in cell]
    cells = [cell for cell in cells if cell and cell not in known_labels and cell not in NULL_TEXTS]
    if not cells:
        return "none"
    if 2 * sum(cell.startswith("<") and cell.endswith(">") for cell in cells) > len(cells):
        return "angle"
    if 2 * sum(_match_list(cell) is not None for cell in cells) > len(cells):
        return "list"
    candidates = [
        separator
        for separator, characters in _SEPARATOR_CHARACTERS.items()
        if separator != "punctuation" and any(character in cell for cell in cells for character in characters)
    ]
    if candidates == ["space"] and any(" > " in cell for cell in cells):  # one path in each cell
        return "none"
    if one_per_row or not candidates:
        return "pipe" if "pipe" in candidates else "none"
    punctuation = [separator for separator in candidates if separator in _PUNCTUATION]
    if len(punctuation) > 1:
        candidates.insert(len(punctuation), "punctuation")
    is_known = {
        separator: [label in known_labels for cell in cells for label in split_labels(cell, separator)]
        for separator in candidates
    }
    best = max(candidates, key=lambda separator: sum(is_known[separator]))
    known_count, label_count = sum(is_known[best]), len(is_known[best])
    is_mostly_known = 2 * known_count >= label_count
    if candidates[0] != "space":
        if is_mostly_known and best != "space":
            return best
        _check_punctuation(cells, punctuation, source)
        return candidates[0]
    if any(" " in label for label in known_labels):  # names can contain spaces, so the threshold is higher
        return "space" if known_count >= 0.9 * label_count else "none"
    if is_mostly_known or _is_space_separated(cells):
        return "space"
    example = next(cell for cell in cells if len(cell.split()) > 1)
    raise QtagError(
        f"{source}: {example!r:.80} could be one label or several. Pass --label-separator space, or --label-separator none."
    )


def collect_known_labels(catalogue: Catalogue) -> set[str]:
    """Return every tag's id, name, aliases and former names."""
    return catalogue.index_by_id.keys() | catalogue.index_by_name.keys()


def split_label_path(label: str) -> list[str]:
    """Return the names in a label such as `a##b` or `a > b`, from the root down."""
    return [name.strip() for name in _LABEL_PATH_SEPARATOR.split(label, MAX_GRAPH_DEPTH) if name.strip()] or [label]


def count_label_names(label_counts: Counter[str]) -> Counter[str]:
    """Return the counts by `get_label_name`, for messages and results."""
    name_counts = Counter[str]()
    for label, count in label_counts.items():
        name_counts[get_label_name(label)[:_MAX_REPORTED_LABEL_CHARS]] += count
    return name_counts


def get_label_name(label: str) -> str:
    """Return the name of a label object, or else its id. Any other label is returned as it is."""
    tag_id, _, name = label.partition(LABEL_OBJECT_SEPARATOR)
    return name or tag_id


def _has_ancestors(tag: Tag, names: list[str], catalogue: Catalogue) -> bool:
    """Return whether `names`, from the top down, are a chain of parents above `tag`."""
    parents = (catalogue.tags[catalogue.index_by_id[parent_id]] for parent_id in tag.parent_ids)
    return not names or any(tag.name == names[-1] and _has_ancestors(tag, names[:-1], catalogue) for tag in parents)


def _find_path_tag(label: str, catalogue: Catalogue) -> str | None:
    """Return the id of the tag that a path leads to, or of the only tag with its last name if that has no parent."""
    *ancestor_names, name = split_label_path(label)
    tags = catalogue.tags_by_current_name.get(name, []) if ancestor_names else []
    is_flat = len(tags) == 1 and not tags[0].parent_ids
    return next((tag.tag_id for tag in tags if is_flat or _has_ancestors(tag, ancestor_names, catalogue)), None)


def _find_tag_id(label: str, catalogue: Catalogue) -> str | None:
    """Return the id of the tag that a label object, a path or an id saved as a float identifies."""
    index_by_id, index_by_name = catalogue.index_by_id, catalogue.index_by_name
    tag_id, is_object, name = label.partition(LABEL_OBJECT_SEPARATOR)
    if is_object:  # its id decides, unless its name is another tag's: the tags file can have other ids
        has_own_name = index_by_name.get(name, NO_TAG) in (NO_TAG, index_by_id.get(tag_id))
        return tag_id if tag_id in index_by_id and has_own_name else None
    if label in index_by_id or label in index_by_name:
        return None
    integer = re.sub(WHOLE_FLOAT_PATTERN, r"\1", label)
    return integer if integer in index_by_id else _find_path_tag(label, catalogue)


class LabelMatches(NamedTuple):
    matched_by: Literal["id", "name"]
    stored_by_label: dict[str, str]
    unknown_counts: Counter[str]  # of the labels that match no tag, or several


def match_labels(label_counts: Mapping[str, int], catalogue: Catalogue, allow_mixed: bool = False) -> LabelMatches:
    """Choose the stored form of each label: the id of the tag that it names, or else the label as given.

    The input is by id or by name, whichever matches more occurrences. A label that matches only the other way is
    accepted too, unless it is a number and not `allow_mixed`: a name such as 6502 is easily another tag's id.
    """
    index_by_id, index_by_name = catalogue.index_by_id, catalogue.index_by_name
    id_count, name_count = (
        sum(count for label, count in label_counts.items() if label in keys) for keys in (index_by_id, index_by_name)
    )
    is_by_name = name_count > id_count
    matches = LabelMatches("name" if is_by_name else "id", {}, Counter())
    for given_label in label_counts:
        label = get_label_name(given_label)
        is_object_name = LABEL_OBJECT_SEPARATOR in given_label[:-1]
        can_fall_back = allow_mixed or not label.isdecimal()
        is_id = label in index_by_id and (not is_by_name or (can_fall_back and label not in index_by_name))
        if tag_id := _find_tag_id(given_label, catalogue) or (is_id and not is_object_name and label):
            matches.stored_by_label[given_label] = tag_id
            continue
        if label not in index_by_name:
            label = catalogue.name_by_lowercase.get(label.lower(), label)
        index = index_by_name.get(label, NO_TAG) if is_by_name or can_fall_back or is_object_name else NO_TAG
        if index == NO_TAG:
            matches.unknown_counts[given_label] = label_counts[given_label]
        elif label == (tag := catalogue.tags[index]).name or label in tag.former_names:
            matches.stored_by_label[given_label] = tag.tag_id  # not its successor's, so that a reversed merge applies
            continue
        is_name = is_by_name or index != NO_TAG or is_object_name
        matches.stored_by_label[given_label] = NAME_PREFIX + label if is_name else label
    return matches
