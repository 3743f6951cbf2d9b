from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qtag.jobs.ingestion.dates import is_day_first, parse_date
from qtag.schemas.errors import QtagError

FORMATS = ["%d.%m.%Y %H:%M", "%Y/%m/%d %H:%M", "%Y年%m月%d日 %H:%M", "%b %d, %Y %I:%M %p", "%a, %d %b %Y %H:%M:%S GMT"]


@given(st.datetimes(datetime(1970, 1, 1), datetime(2060, 1, 1)), st.sampled_from(FORMATS))
def test_formats_round_trip(timestamp, date_format):
    expected = timestamp.replace(second=0, microsecond=0, tzinfo=UTC)
    assert parse_date(expected.strftime(date_format), day_first=True) == expected


def test_partial_dates_are_not_parsed():
    assert [parse_date(text, day_first=False) for text in ("March", "2024", "12:30", "soon")] == [None] * 4


def test_excel_serial_date():
    assert parse_date("45292.5", day_first=False) == datetime(2024, 1, 1, 12, tzinfo=UTC)


def test_date_order_is_inferred_only_if_unambiguous():
    assert is_day_first([(31, 2, "31/02/2024")], None, "q.csv")
    assert not is_day_first([(2, 31, "02/31/2024")], None, "q.csv")
    with pytest.raises(QtagError, match=r"01/02/2024.*--date-order"):
        is_day_first([(1, 2, "01/02/2024")], None, "q.csv")
