import pytest

from qtag.model.text.tokenizer import Tokenizer
from qtag.schemas.settings import TextSettings


def test_clean_description_strips_html_and_keeps_text(tokenize):
    html = (
        '<p class="x">Use <b>bo</b>ld<br/>List<String> if a <b and c > d</p><!-- no --><script>no()</script>&lt;div&gt;'
    )
    assert tokenize(description=html) == ["use", "bold", "list", "string", "if", "a", "b", "and", "c", "d", "div"]


def test_clean_description_drops_code_blocks_only_with_drop_code(tokenize):
    html = "keep <pre><code>x = 1</code></pre> this"
    assert tokenize(description=html, tokenizer=Tokenizer(TextSettings(drop_code=True))) == ["keep", "this"]
    assert "x" in tokenize(description=html)


def test_clean_description_truncates_before_segmentation(tokenize):
    assert len("".join(tokenize(description="问题" * 2_000_000))) == TextSettings().max_description_chars


@pytest.mark.parametrize("character", ["&shy;", *"\xad\u200b\u200c\u200d\u200e\u202a\u2060\u2066\ufe0f\ufeff"])
def test_invisible_character_does_not_split_a_word(tokenize, character):
    assert tokenize(f"Py{character}thon 钢{character}琴") == ["python", "钢琴"]


def test_non_joiner_still_separates_a_persian_prefix(tokenize):
    assert tokenize("می\u200cخواهم") == ["می", "خواهم"]


@pytest.mark.parametrize(
    "markup",
    [
        "![](data:image/png;base64,iVBOR+/w0KGg==)",
        f'<img src="data:image/png;base64,{"iVB/+" * 20_000}">',
        "![](data:image/gif;base64," + f"{'R0lG/+' * 10}\n" * 10 + ")",
        f"<style>{'p { color: red } ' * 5000}</style>",
        f"<script>{'if (a < b) c(); ' * 5000}</script>",
        f"<!-- {'hidden - text ' * 5000} -->",
        '<span style="color: red"></span>' * 5000,
        "iVB/+" * 5000 + " ",
        " " * 5000,
        "&nbsp;" * 5000,
    ],
    ids=lambda markup: markup[:24],
)
def test_markup_of_any_length_leaves_only_the_text(tokenize, markup):
    assert tokenize(description=f"{markup}season a wok") == ["season", "a", "wok"]


@pytest.mark.parametrize("opening", ["<!--", "<script>", "<style>", "<svg>", "<pre>", "```", "<img src=", "`<!--`"])
def test_unclosed_markup_hides_no_text_and_takes_linear_time(tokenize, opening):
    tokenizer = Tokenizer(TextSettings(drop_code=True))
    assert tokenize(description=f"{opening} season a wok", tokenizer=tokenizer)[-3:] == ["season", "a", "wok"]
    assert tokenize(description="wok " + f"{opening} " * 50_001, tokenizer=tokenizer)[0] == "wok"


def test_comment_delimiters_in_code_spans_hide_no_text(tokenize):
    assert tokenize(description="`<!--` opens and `-->` closes") == ["opens", "and", "closes"]
