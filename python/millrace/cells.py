"""Tells what a column of strings or other objects holds, by the rules of `dataset import`.

Each distinct value is spelt as a CSV file would have it, and read once.
"""

import re
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta

import numpy as np

from millrace.arrays import Array, require

# Beside words these are values, as they are for Namibia or a plan.
BLANK = re.compile(
    r"(?i)|na|n/a|#n/a|<na>|nan|null|none|\\n|nat|[?.\u2013\u2014]|--?|n\.a\.|nil|unknown|missing|"
    r"undefined|not available|#(div/0|value|ref|num|null)!|#name\?|0000-00-00( 00:00:00)?"
)
NUMBER = re.compile(r"(?ai)[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)|true|false")
CLOCK = re.compile(r"(?a)(\d{1,3}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?")
INTEGER = re.compile(r"(?a)[+-]?\d{1,19}")
ROUNDED = re.compile(r"(?i)\.(\d*)e\+?(\d+)")
PADDED = re.compile(r"0[0-9]")
CODE = re.compile(r"\d+(\.\d+){2,}|\d{5}-\d{4}")  # A version, or a postal code with its extension.
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# Import reads these, with flags for what is ambiguous. Here, the caller has better tools.
FORMATTED = {
    "dates. Convert it, as pandas.to_datetime does": re.compile(
        r"(?i)([a-z]+,? )?(\d\d?[-/]\d\d?[-/]\d\d|\d\d\.\d\d\.\d\d|\d\d?[-/.]\d\d?[-/.]\d{4}|"
        r"\d{4}[-/.]\d\d?[-/.]\d\d?|"
        rf"(\d\d?\w*[-/. ]+{MONTH}|{MONTH}[-/. ]+\d\d?\w*)[-/., ]+\d{{2,4}})([T, ].*)?"
    ),
    "times. Convert it, as pandas.to_timedelta does": re.compile(
        r"(?i)\d+:\d\d\.\d+|[\d:]+:\d\d ?[ap]m|-?\d+ days \+?[\d:.]+"
    ),
    "lists. Convert it, as .map(json.loads) does": re.compile(r"\[[-+\d\s.,e]+\]"),
    "numbers. Take out the marks and symbols, and convert it, as pandas.to_numeric does": (
        re.compile(r"[-+(]*[$€£¥₹]? ?-?\d+([,'\u00a0]\d+|\.\d{3}(?=.*,))*(\.\d+)? ?[$€£¥₹%]?\)?")
    ),
}


def spell(value: object) -> str:
    """Empty if it is missing."""
    if isinstance(value, str):
        return value.strip(" \t\r\u00a0")
    if value is None or type(value).__name__ == "NAType" or value != value:
        return ""
    if isinstance(value, bytes):
        return spell(value.decode())
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, time):
        value = datetime.combine(date.min, value, None) - datetime.min
    if isinstance(value, timedelta):
        return str(value.total_seconds())
    if isinstance(value, np.timedelta64):
        return str(value / np.timedelta64(1, "s"))
    if hasattr(value, "to_timestamp"):  # pandas' periods.
        value = value.to_timestamp()
    return value.isoformat() if isinstance(value, date) else str(value)


def category_of(text: str) -> str:
    """70, 70.0, +70 and 7e1 are one value. 070 is another, and so is 7.1e5, which lacks digits."""
    if not NUMBER.fullmatch(text) or PADDED.match(text) or text[-1] in "eE":
        return text
    if INTEGER.fullmatch(text):
        return str(int(text))
    number, parts = float(text), ROUNDED.search(text)
    is_rounded = parts and len(parts[1]) < int(parts[2])
    is_whole = number.is_integer() and abs(number) < 2**53 and not is_rounded
    return str(int(number)) if is_whole else text


def is_padded(text: str) -> bool:
    return bool(PADDED.match(text) and NUMBER.fullmatch(text))


def read_number(text: str) -> float:
    if clock := CLOCK.fullmatch(text):
        return 3600 * int(clock[1]) + 60 * int(clock[2]) + float(clock[3] or 0)
    if not NUMBER.fullmatch(text):
        return np.nan
    return float(text.lower() == "true") if text[-1] in "eE" else float(text)


def read_date(text: str) -> float:
    """Seconds since 1970, of ISO 8601. Without a zone it is in UTC."""
    if not ISO_DATE.match(text):
        return np.nan
    try:
        moment = datetime.fromisoformat(text.removesuffix(" UTC"))
    except ValueError:
        return np.nan
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


class Cells:
    """A column's distinct `texts`, their `counts`, and the place among them of each of `rows`."""

    def __init__(self, title: str, values: Array) -> None:
        self.title = title
        if values.dtype.kind in "OUST":
            cells = values.tolist()
            try:
                places = {cell: place for place, cell in enumerate(dict.fromkeys(cells))}
            except TypeError as error:
                raise ValueError(f"{title} holds an {error}. Convert it, or drop it.") from None
            distinct = list(places)
            self.rows = np.fromiter(map(places.__getitem__, cells), np.int64, len(cells))
        else:
            unique, self.rows = np.unique(values, return_inverse=True)
            distinct = list(unique)
        self.texts = [spell(value) for value in distinct]
        self.counts = np.bincount(self.rows)
        self.numbers = np.array([read_number(text) for text in self.texts])
        self.dates = np.array([read_date(text) for text in self.texts])
        self.present = ~self.where(BLANK.fullmatch)
        if (self.present & np.isnan(self.numbers) & np.isnan(self.dates)).any():
            self.kept = self.where(bool)
        else:
            self.kept = self.present

    def where(self, test: Callable[[str], object]) -> Array:
        return np.fromiter(map(bool, map(test, self.texts)), bool, len(self.texts))

    def count(self, chosen: Array) -> int:
        return int(self.counts[chosen].sum())

    def kind(self) -> str:
        """Refuses numbers or dates that have a few other cells, or that need more parsing."""
        is_number, is_date = ~np.isnan(self.numbers), ~np.isnan(self.dates)
        present, dates = self.count(self.present), self.count(is_date)
        if present == 0:
            return "number"
        if dates == present:
            return "date"
        has_fractions = (np.trunc(self.numbers) != self.numbers)[is_number].any()
        if not has_fractions and self.where(is_padded)[is_number].any():
            return "category"
        if self.count(is_number) == present:
            self.check_units()
            words = self.where(lambda text: text.lower() in ("true", "false"))
            return "boolean" if self.count(words) == present else "number"
        self.check_not_formatted(is_number | is_date)
        has_no_words = self.count(is_number | is_date) == present
        if (
            2 * dates > present
            or self.is_one_word_beside(is_date)
            or (dates >= 10 and has_no_words)
        ):
            self.refuse_stray(is_date, "dates")
        if self.has_strays(is_number, bool(has_fractions)):
            self.refuse_stray(is_number, "numbers")
        return "category"

    def check_units(self) -> None:
        """Beside "1:02:10", "59:30" is in minutes or in hours, and 45 could be in either."""
        colons = np.array([text.count(":") for text in self.texts])
        plain = (colons == 0) & (np.abs(self.numbers) > 1)
        long = (colons == 1) & (self.numbers >= 86_400)
        for unclear, other in ((plain, colons > 0), (long, colons == 2)):
            require(
                not (unclear.any() and other.any()),
                f"{self.title} has {self.texts[unclear.argmax()]!r}, whose unit is unclear beside "
                f"{self.texts[other.argmax()]!r}. Convert it to numbers.",
            )

    def check_not_formatted(self, is_read: Array) -> None:
        for advice, pattern in FORMATTED.items():
            found = self.where(pattern.fullmatch) & ~is_read
            require(
                not found.any() or 2 * self.count(found | is_read) <= self.count(self.present),
                f"{self.title} has text such as {self.texts[found.argmax()]!r}, which looks like "
                f'{advice}, or make it .astype("category").',
            )

    def is_one_word_beside(self, values: Array) -> bool:
        """As "never" stands beside dates, however often."""
        others = {self.texts[i] for i in np.flatnonzero(self.present & ~values)}
        return self.count(values) >= 10 and len(others) == 1

    def has_strays(self, is_number: Array, has_fractions: bool) -> bool:
        """Numbers beside words are categories if they are like 1, 2 and "3+", or part numbers."""
        present, numbers = self.count(self.present), self.count(is_number)
        words = present - numbers
        if words >= 3 and self.count(self.where(CODE.fullmatch)) == words:
            return False
        are_few = numbers > words and (words <= 2 or 10 * words <= present)
        if not numbers or (not has_fractions and np.ptp(self.numbers[is_number]) <= 20):
            return are_few and (words < 5 or 50 * words < present)
        return are_few or (numbers > words and has_fractions) or self.is_one_word_beside(is_number)

    def refuse_stray(self, values: Array, what: str) -> None:
        row = (self.present & ~values)[self.rows].argmax()
        raise ValueError(
            f"{self.title} has {self.texts[self.rows[row]]!r} at row {row}, and "
            f"{self.count(values):,} of its {self.count(self.present):,} values are {what}. "
            'Replace it with None if it means no value, or make the column .astype("category").'
        )
