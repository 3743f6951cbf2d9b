"""The names under which files, standard input and Python callers may give a question's id and text."""

import re
from collections.abc import Iterable

# Normalized, and in order of preference.
QUESTION_ID_NAMES = "questionid qid postid id 问题id 问题编号 编号"
TITLE_NAMES = "title questiontitle question subject 标题 问题标题 问题"
DESCRIPTION_NAMES = "description body content detail details bodymarkdown text 描述 问题描述 内容 正文 详情"


def normalize_column_name(name: str) -> str:
    return re.sub(r"[\s_\-\ufeff]", "", name).casefold()


def find_column(header: Iterable[object], candidates: str) -> str | None:
    """Return the name in `header` that matches the earliest of the space-separated `candidates`."""
    by_normalized_name = {normalize_column_name(name): name for name in reversed(list(header)) if isinstance(name, str)}
    return next((by_normalized_name[name] for name in candidates.split() if name in by_normalized_name), None)
