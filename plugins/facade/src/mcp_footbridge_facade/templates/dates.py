"""The template functions that tell the time, and that read and write dates."""

import contextlib
import math
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Any
from zoneinfo import ZoneInfo

_UNIX_SECONDS = re.compile(r"[0-9]{9,}(\.[0-9]+)?")  # Eight digits are a date, as in 20260301.
_LATEST_SECONDS = 10**11
_ZONE_NAME = re.compile(r"\s[A-Za-z]+$")


class Seconds(float):
    """The difference of two dates. It is a number, because Jinja's `int` filter makes 0 of a `timedelta`."""

    @property
    def days(self) -> int:
        return timedelta(seconds=self).days

    def total_seconds(self) -> float:
        return float(self)


class Moment(datetime):
    """A date and time with a zone. As text it is RFC 3339, and it can be compared with a date that is still text.

    It is neither before nor after None, which is the end of what has yet to end.
    """

    def __str__(self) -> str:
        return self.isoformat().replace("+00:00", "Z")

    def __eq__(self, other: Any) -> bool:
        if isinstance(other, str):
            with contextlib.suppress(ValueError):  # Any other text is simply unequal.
                other = parse_date(other)
        return super().__eq__(other)

    def __ne__(self, other: Any) -> bool:
        return not self == other

    __hash__ = datetime.__hash__

    def __lt__(self, other: Any) -> bool:
        return other is not None and super().__lt__(parse_date(other))

    def __le__(self, other: Any) -> bool:
        return other is not None and super().__le__(parse_date(other))

    def __gt__(self, other: Any) -> bool:
        return other is not None and super().__gt__(parse_date(other))

    def __ge__(self, other: Any) -> bool:
        return other is not None and super().__ge__(parse_date(other))

    def __sub__(self, other: Any) -> Any:
        if not isinstance(other, str | datetime):
            return super().__sub__(other)
        return Seconds(round(self.timestamp() - parse_date(other).timestamp(), 6))

    def __rsub__(self, other: Any) -> Any:
        return parse_date(other) - self if isinstance(other, str) else NotImplemented


def time_functions(now: Callable[[], datetime]) -> dict[str, Callable[..., Any]]:
    """Return the template functions `now` and `ago` for a run whose time comes from `now`."""

    def ago(*, weeks: float = 0, days: float = 0, hours: float = 0, minutes: float = 0, seconds: float = 0) -> Moment:
        return parse_date(now() - timedelta(weeks=weeks, days=days, hours=hours, minutes=minutes, seconds=seconds))

    return {"now": lambda: parse_date(now()), "ago": ago}


def parse_date(value: Any, format: str | None = None, zone: str | None = None) -> Moment:
    """Read a date. One that names no zone is in `zone`, or else in UTC."""
    if isinstance(value, datetime):
        read = value
    elif format is not None:
        read = datetime.strptime(str(value).strip(), format)
    elif (isinstance(value, int | float) and not isinstance(value, bool)) or _UNIX_SECONDS.fullmatch(str(value)):
        read = _parse_unix_seconds(float(value))
    else:
        read = _parse_standard_date(str(value).strip())
    return Moment.combine(read.date(), read.time(), read.tzinfo or (ZoneInfo(zone) if zone else UTC))


def _parse_unix_seconds(seconds: float) -> datetime:
    if seconds >= _LATEST_SECONDS:
        raise ValueError(f"{seconds:.0f} is too large for Unix seconds. Divide milliseconds by 1000, or give a format")
    return datetime.fromtimestamp(seconds, UTC)


def _parse_standard_date(text: str) -> datetime:
    try:
        read = datetime.fromisoformat(text.upper()) if text[:4].isdigit() else parsedate_to_datetime(text)
    except ValueError:
        raise ValueError(f"{text[:80]!r} is no date of ISO 8601 or of HTTP, so give parse_date its format") from None
    if read.tzinfo is None and _ZONE_NAME.search(text):  # The library ignores a zone that it does not know.
        raise ValueError(f"{text[:80]!r} names an unknown zone, so give parse_date its format and its zone")
    return read


def format_date(value: Any, format: str | None = None, zone: str | None = None) -> str:
    """Write a date, as it is in `zone` if one is given."""
    moment = parse_date(value)
    if zone:
        moment = moment.astimezone(ZoneInfo(zone))
    if format is None:
        return str(moment)
    # The system's own %s ignores the date's zone, and Windows has none.
    seconds = str(math.floor(moment.timestamp()))
    return moment.strftime(re.sub("%.", lambda found: seconds if found[0] == "%s" else found[0], format))
