"""Ids of datasets, models, exports and run records. They sort by creation time."""

import re
import uuid
from datetime import UTC, datetime

# An export's id gains a trailing 0 when the clock is behind the previous export's.
_VERSION = re.compile(r"\d{8}-\d{6}-\d{3}[0-9a-f]{3}0*")


def generate_version() -> str:
    """Return a new id: the UTC time to the millisecond, and three random hexadecimal digits."""
    now = datetime.now(UTC)
    return f"{now:%Y%m%d-%H%M%S}-{now.microsecond // 1000:03}{uuid.uuid4().hex[:3]}"


def is_version(name: str) -> bool:
    return _VERSION.fullmatch(name) is not None


def parse_creation_time(version: str) -> datetime:
    """Return the UTC time in a version id, truncated to the second."""
    return datetime.strptime(version[:15], "%Y%m%d-%H%M%S").replace(tzinfo=UTC)
