"""Parses one cell as a number, a time or text, in the formats that users and spreadsheets write.

An invalid cell raises ValueError. The caller puts the cell's value before the message: "'abc' is not a number".
"""

import math
import re
import unicodedata
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

import numpy as np

MISSING_TEXT_TOKENS = frozenset({"", "n/a", "#n/a", "null", "nan", "?"})
MISSING_NUMBER_TOKENS = MISSING_TEXT_TOKENS | {
    "na",
    "n.a.",
    "none",
    "nil",
    "-",
    "--",
    "\N{EN DASH}",
    "\N{EM DASH}",
    "#nv",
    "<na>",
    "nat",
}

# Lines that are a number only with this decimal separator. Neither matches 1,234 or 1.234.
_SEPARATOR_TEMPLATE = r"(?m)^ *[-+\u2212]?(?:(?:0?|\d{{4,}}){0}\d+|\d+{0}(?:\d\d?|\d{{4,}})|\d+(?:{2}\d{{3}})+{0}\d+|\d+(?:{1}\d{{3}}){{2,}})(?:[eE][-+]?\d+)? *$"  # noqa: E501
DECIMAL_SEPARATOR_PATTERNS = {
    ".": re.compile(_SEPARATOR_TEMPLATE.format(r"\.", ",", r"[,'\u00a0\u202f ]")),
    ",": re.compile(_SEPARATOR_TEMPLATE.format(",", r"\.", r"[.'\u00a0\u202f ]")),
}
_AMBIGUOUS_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([ '.,])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
_DAY_AND_MONTH = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)\b,?(.*)")
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(.*)")
_MONTH_NAME = re.compile(r"(?:(\d\d?)[- ]([a-z]{3})[a-z]*|([a-z]{3})[a-z]* (\d\d?))[-, ]+(\d{4}),?(.*)", re.I)
_TIME_OF_DAY = re.compile(
    r"(\d+):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))? ?([ap]m)? ?(?:z|utc|gmt)?([-+]\d\d:?\d\d)?", re.I
)
_NOT_A_TIME = "is not a time; write seconds, or a time such as 2024-03-14T10:00:05Z"
_EPOCH = datetime(1970, 1, 1)
_COMPACT_DATE = re.compile(r"((?:19|20)\d\d[01]\d[0-3]\d)(?:[T_ ]?([0-2]\d[0-5]\d[0-5]\d(?:\.\d+)?Z?))?")
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]


class AmbiguousSeparatorError(ValueError):
    """A number such as 1,234, whose separator may be the decimal or the thousands separator."""


def to_text(cell: Any) -> str | None:
    """Return the cell's stripped text, or None for an empty cell. A spreadsheet's 3.0 becomes "3"."""
    if isinstance(cell, str):
        text = unicodedata.normalize("NFC", cell.strip().strip("\0"))
        return None if text == "NA" or text.casefold() in MISSING_TEXT_TOKENS else text
    if isinstance(cell, float):
        return None if math.isnan(cell) else str(int(cell)) if cell.is_integer() else str(cell)
    if isinstance(cell, bool):
        return "true" if cell else "false"
    return None if cell is None else str(cell)


def to_number(cell: Any, decimal_separator: str | None = ".") -> float:
    """Parse `cell` as a number; NaN if it is empty. `decimal_separator`, if known, disambiguates 1,234.

    >>> to_number("1/4"), to_number("1.234,5"), to_number("1,234"), to_number("1,234", decimal_separator=",")
    (0.25, 1234.5, 1234.0, 1.234)
    """
    if cell is None:
        return math.nan
    if isinstance(cell, date):
        raise ValueError("is a date, not a number; a spreadsheet makes one of 1/3 unless it is typed as =1/3")
    try:
        number = _parse_number_text(cell, decimal_separator) if isinstance(cell, str) else float(cell)
    except (TypeError, OverflowError, ZeroDivisionError):
        raise ValueError("is not a number") from None
    if math.isinf(number):
        raise ValueError("is not a finite number; leave the cell empty if nothing was measured")
    return number


def _parse_number_text(cell: str, decimal_separator: str | None) -> float:
    text = unicodedata.normalize("NFKC", cell).strip().replace("\N{MINUS SIGN}", "-").replace("\N{FRACTION SLASH}", "/")
    if text.casefold() in MISSING_NUMBER_TOKENS:
        return math.nan
    if text.count("/") == 1 and all(parts := text.split("/")):
        return _parse_number_text(parts[0], decimal_separator) / _parse_number_text(parts[1], decimal_separator)
    if _AMBIGUOUS_NUMBER.fullmatch(text):
        if decimal_separator is None:
            raise AmbiguousSeparatorError("may have a decimal mark or a thousands mark; write it as 1234 or as 1.2340")
        text = text if decimal_separator in text else re.sub("[.,]", "", text)
    elif grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped[1], "")
    try:
        return float(text.replace(",", ".").replace("_", "?"))
    except ValueError:
        raise ValueError("is not a number; write the number alone, or leave the cell empty") from None


def is_number(cell: Any) -> bool:
    """Return whether `cell` parses as a finite number. Booleans do not count."""
    try:
        return not isinstance(cell, bool) and not math.isnan(to_number(cell))
    except ValueError:
        return False


def to_epoch_seconds(count: Any) -> Any:
    """Convert epoch times in s, ms, µs or ns to seconds, by their magnitude: 1e11 s is the year 5138."""
    if isinstance(count, np.ndarray) and not (count > 1e11).any():
        return count
    return count / 1000.0 ** (1 * (count > 1e11) + (count > 1e14) + (count > 1e17))


def detect_day_first(cell: Any) -> bool | None:
    """Return whether a date such as 14/03/2024 starts with the day, or None if it is ambiguous."""
    if not isinstance(cell, str) or not (match := _DAY_AND_MONTH.fullmatch(cell.strip())):
        return None
    return True if match[2] == "." or int(match[1]) > 12 else False if int(match[3]) > 12 else None


def expand_compact_date(cell: Any, *, needs_clock: bool) -> Any:
    """Expand a date without separators, which would parse as seconds, to ISO 8601. Return other cells unchanged.

    >>> expand_compact_date(20240314100005.0, needs_clock=True), expand_compact_date("20240314", needs_clock=True)
    ('20240314T10:00:05', '20240314')
    """
    match = _COMPACT_DATE.fullmatch(to_text(cell) or "")
    if not match or (needs_clock and not match[2]):
        return cell
    time_of_day = match[2] or "000000"
    return f"{match[1]}T{time_of_day[:2]}:{time_of_day[2:4]}:{time_of_day[4:]}"


def to_time(cell: Any, decimal_separator: str | None = ".", day_first: bool | None = None) -> float:
    """Parse `cell` as a time in seconds; NaN if it is empty. The default zone is UTC and the default date 1970-01-01.

    >>> to_time("1970-01-02T01:00:00+01:00"), to_time(1700000000500), to_time("0:01:30")
    (86400.0, 1700000000.5, 90.0)
    """
    if (isinstance(cell, str) and len(cell) >= 14 and ":" not in cell) or (
        isinstance(cell, int | float) and 1.9e13 < cell < 2.1e13
    ):
        cell = expand_compact_date(cell, needs_clock=True)  # As epoch milliseconds it would be after the year 2500.
    if isinstance(cell, str) and (":" in cell or _matches_date_pattern(cell.strip())):
        try:
            cell = datetime.fromisoformat(cell)
        except ValueError:
            return _parse_time_text(" ".join(cell.split()), day_first)  # also a no-break space before PM
    if isinstance(cell, datetime):
        return cell.timestamp() if cell.tzinfo else (cell - _EPOCH).total_seconds()
    if isinstance(cell, date | time):
        return _parse_time_text(cell.isoformat(), day_first)
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    try:
        return float(to_epoch_seconds(to_number(cell, decimal_separator)))
    except AmbiguousSeparatorError:
        raise
    except ValueError:
        raise ValueError(_NOT_A_TIME) from None


def _matches_date_pattern(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern in (_YEAR_FIRST, _DAY_AND_MONTH, _MONTH_NAME))


def _parse_time_text(text: str, day_first: bool | None) -> float:
    year, month, day, time_of_day = "1970", "1", "1", text
    if match := _YEAR_FIRST.fullmatch(text):
        year, month, day, time_of_day = match.groups()
    elif match := _DAY_AND_MONTH.fullmatch(text):
        day, _, month, year, time_of_day = match.groups()
        if day_first is None:
            day_first = detect_day_first(text)
        if day_first is None and int(day) != int(month):
            raise ValueError("may start with the day or the month; give --date-order, or write dates as 2024-03-14")
        day, month = (day, month) if day_first else (month, day)
        if int(day) <= 12 < int(month):
            raise ValueError(
                f"does not start with the {'day' if day_first else 'month'}, as --date-order or the other dates do;"
                " write dates as 2024-03-14"
            )
        year = year if len(year) == 4 else f"20{year}"
    elif (match := _MONTH_NAME.fullmatch(text)) and (name := (match[2] or match[3]).lower()) in _MONTHS:
        day, month, year, time_of_day = match[1] or match[4], str(_MONTHS.index(name) + 1), match[5], match[6]
    try:
        return datetime(int(year), int(month), int(day), tzinfo=UTC).timestamp() + _parse_time_of_day(
            time_of_day.lstrip(" T") or "0:00"
        )
    except ValueError:
        raise ValueError(_NOT_A_TIME) from None


def _parse_time_of_day(text: str) -> float:
    if not (match := _TIME_OF_DAY.fullmatch(text)):
        raise ValueError(text)
    hours, minutes, seconds, meridiem, zone = match.groups()
    hour = int(hours) % 12 + 12 * (meridiem.lower() == "pm") if meridiem else int(hours)
    offset = int(f"{zone[0]}1") * (int(zone[1:3]) * 3600 + int(zone[-2:]) * 60) if zone else 0
    return hour * 3600 + int(minutes) * 60 + float((seconds or "0").replace(",", ".")) - offset
