"""Numbers as spreadsheets write them, with one decimal mark for the whole file."""

import math
import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal, InvalidOperation

from onnxgate_workers.engine.goldens.raw import bad_goldens

_WORDS = {"true": 1, "false": 0, "nan": math.nan, "-nan": math.nan}
_WORDS |= {
    sign + word: float(f"{sign}inf") for sign in ("", "+", "-") for word in ("inf", "infinity")
}
_OTHER_MARK = {".": ",", ",": "."}
_NUMBER = {
    mark: re.compile(
        rf"[-+]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{other} '][0-9]{{3}})+)(?:[{mark}][0-9]*)?"
        rf"|[{mark}][0-9]+)(?:e[-+]?[0-9]+)?"
    )
    for mark, other in _OTHER_MARK.items()
}
_MAX_INTEGER_DIGITS = 20


def looks_numeric(cell: str) -> bool:
    text = _plain(cell)
    return text in _WORDS or bool(_possible_marks(text))


def decimal_mark(cells: Iterable[tuple[int, str]], separator: str, what: str) -> str:
    """The mark that the cells, each with its line, agree on. `1,234` alone is ambiguous."""
    certain: dict[str, str] = {}
    ambiguous: dict[str, str] = {}
    for line, cell in cells:
        marks = _possible_marks(_plain(cell))
        if len(marks) == 1:
            certain.setdefault(marks[0], f"`{cell}` in line {line}")
        elif marks and (mark := next((each for each in marks if each in cell), None)):
            ambiguous.setdefault(mark, f"`{cell}` in line {line}")
    if len(certain) > 1:
        raise bad_goldens(
            f"In {what}, {certain['.']} has a decimal point and {certain[',']} a decimal "
            "comma. Use one of them throughout."
        )
    if certain:
        return next(iter(certain))
    if place := ambiguous.get(",") or (separator == ";" and ambiguous.get(".")):
        raise bad_goldens(
            f"In {what}, {place} may have a decimal mark or a thousands separator. Save the "
            "numbers without thousands separators, and with another number of decimals than three."
        )
    return "."


def parse_number(cell: str, mark: str) -> int | float | None:
    """Whole numbers stay exact. None if the cell holds no number."""
    text = _plain(cell)
    if text in _WORDS:
        return _WORDS[text]
    if not _NUMBER[mark].fullmatch(text):
        return None
    try:
        number = Decimal(re.sub(f"[{_OTHER_MARK[mark]} ']", "", text).replace(mark, "."))
    except InvalidOperation:
        return None
    is_whole = number.adjusted() < _MAX_INTEGER_DIGITS and number == number.to_integral_value()
    if is_whole and (number or not number.is_signed()):  # only a float has a minus zero
        return int(number)
    return float(number) if math.isfinite(float(number)) else None


def _possible_marks(text: str) -> list[str]:
    return [mark for mark, form in _NUMBER.items() if form.fullmatch(text)]


def _plain(cell: str) -> str:
    if not cell.isascii() and not any(unicodedata.category(each) == "No" for each in cell):
        cell = unicodedata.normalize("NFKC", cell).replace("\u2212", "-").replace("\u2019", "'")
    return cell.lower()
