"""Describes the differences between two tag catalogues."""

from typing import TypedDict

from qtag.model.taxonomy.catalogue import Catalogue

_MAX_EXAMPLES = 5


class TagChange(TypedDict):
    count: int
    examples: list[str]


def describe_tag_changes(before: Catalogue, after: Catalogue) -> dict[str, TagChange]:
    """Return the tags that were added, renamed, merged, retired and restored. The graph's changes are not listed."""
    changes: dict[str, list[str]] = {kind: [] for kind in ("added", "renamed", "merged", "retired", "restored")}
    previous_tags = {tag.tag_id: tag for tag in before.tags}
    for tag in after.tags:
        if not (previous := previous_tags.get(tag.tag_id)):
            changes["added"].append(tag.name)
            continue
        if tag.name != previous.name:
            changes["renamed"].append(f"{previous.name} -> {tag.name}")
        if tag.merged_into and tag.merged_into != previous.merged_into:
            changes["merged"].append(f"{tag.name} -> {after.tags[after.index_by_id[tag.merged_into]].name}")
        if tag.retired and not previous.retired:
            changes["retired"].append(tag.name)
        if (previous.retired or previous.merged_into) and not (tag.retired or tag.merged_into):
            changes["restored"].append(tag.name)
    return {kind: TagChange(count=len(items), examples=items[:_MAX_EXAMPLES]) for kind, items in changes.items()}


def format_tag_changes(changes: dict[str, TagChange]) -> list[str]:
    """Return one line for each kind of change that occurred."""
    return [
        f"Tags {kind} ({change['count']:,}): {', '.join(change['examples'])}"
        + (", ..." if change["count"] > len(change["examples"]) else ".")
        for kind, change in changes.items()
        if change["count"]
    ]
