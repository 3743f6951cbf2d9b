"""Decodes entities and normalizes Unicode. HTML is stripped from descriptions only, since titles are plain text."""

import html
import re
import unicodedata

MAX_TITLE_CHARS = 1000
# Markup, such as an inline image, can be far longer than the text, so it is removed before `max_chars` applies.
_MAX_RAW_CHARS = 16_000_000

# Only standard HTML elements, so that `List<String>` in a plain-text description is preserved.
_INLINE_ELEMENTS = "a|abbr|b|big|del|em|font|i|ins|kbd|mark|s|small|span|strike|strong|sub|sup|u"
_BLOCK_ELEMENTS = (
    "blockquote|body|br|center|code|dd|div|dl|dt|figcaption|figure|h[1-6]|hr|html|img|li|noscript|ol|p|pre|section"
    "|table|tbody|td|th|thead|tr|ul|video"
)
_ATTRIBUTES = r"(?:\s+[\w:-]++\s*=[^<>]*+|\s*/?)>"
_INLINE_TAG = re.compile(rf"</?(?:{_INLINE_ELEMENTS}){_ATTRIBUTES}", re.I)
_BLOCK_TAG = re.compile(rf"</?(?:{_BLOCK_ELEMENTS}){_ATTRIBUTES}", re.I)
# An unclosed element or comment is text, as is one in a Markdown code span. Each scan ends at the next opening
# delimiter, so the time is linear. The name `svg` is kept, since it can be the question's subject.
_HIDDEN_CONTENT = re.compile(
    r"<(?<!`<)(?:!--(?:[^<-]++|-(?!->)|<(?!!--))*+-->"
    r"|(script|style|(svg))\b[^<>]*+>(?:[^<]++|<(?!/?\1))*+</\1>)",
    re.I,
)
_CODE_BLOCK = re.compile(r"<pre\b(?:[^<]++|<(?!/?pre\b))*+</pre>|```.*?```", re.I | re.S)
_DATA_URI = re.compile(r"data:[a-z]+/[\w.+-]++(?:;[\w=.-]++)*+,[\w+/=%.~-]*+(?:\s++[\w+/=]{40,}+)*+", re.A)
# Padding, and ASCII without spaces, such as base64 or a long URL.
_FILLER = re.compile(r"[!-~\r\n]{256,}|\s{256,}")
# Format characters and variation selectors. In Arabic and Indic scripts, a joiner or non-joiner is part of the spelling.
_INVISIBLE_CHARACTER = re.compile(
    r"[\xad\u034f\u061c\u180e\u200b-\u200f\u202a-\u202e\u2060-\u206f\ufe00-\ufe0f\ufeff\ufff9-\ufffb"
    r"\U000e0000-\U000e01ef](?<![\u0600-\u0dff][\u200c\u200d])"
)
# The semicolon is required: `a&copy=1` is not an entity.
_ENTITY = re.compile(r"&#?\w{1,32};")
# Frequent in Chinese text. Replacing them first lets `unicodedata.normalize` take its fast path.
_FULL_WIDTH_PUNCTUATION = [(mark, unicodedata.normalize("NFKC", mark)) for mark in "，？！：；（）…～\xa0"]


def _decode_entities(text: str) -> str:
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)


def _normalize_text(text: str) -> str:
    if "&" in text:
        text = _decode_entities(text)
    if text.isascii():
        return text
    for full_width, replacement in _FULL_WIDTH_PUNCTUATION:
        if full_width in text:
            text = text.replace(full_width, replacement)
    return unicodedata.normalize("NFKC", _INVISIBLE_CHARACTER.sub("", text))


def clean_title(title: str | None) -> str:
    """Return `title` on one line, truncated and normalized."""
    return _normalize_text(title[:MAX_TITLE_CHARS]).replace("\n", " ") if title else ""


def clean_description(description: str | None, max_chars: int, drop_code: bool = False) -> str:
    """Return `description` without HTML and inline images, truncated to `max_chars` and normalized."""
    if not description:
        return ""
    text = description[:_MAX_RAW_CHARS]
    if drop_code:
        text = _CODE_BLOCK.sub(" ", text)
    if "<" in text:
        text = _HIDDEN_CONTENT.sub(lambda match: f" {match[2]} " if match[2] else " ", text)
        text = _INLINE_TAG.sub("", text)
        text = _BLOCK_TAG.sub(" ", text)
    if "data:" in text:
        text = _DATA_URI.sub(" ", text)
    if len(text) > max_chars and _FILLER.search(text, 0, max_chars):
        text = _FILLER.sub(" ", _decode_entities(text))
    return _normalize_text(text[:max_chars])
