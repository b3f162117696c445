import json

import pytest

from onnxgate.domain.lookup_tables import lookup_tables, table_breaks

NAMES = [f"class {letter}" for letter in "abcdefghijkl"]


def breaks(before, after, size, key="table"):
    old, new = (
        lookup_tables({key: text} if text else {}, {1, size}, {}) for text in (before, after)
    )
    return list(table_breaks(old, new, ()))


FORMS = {
    "lines": "\n".join,
    "lines of Windows": lambda names: "\ufeff" + "\r\n".join(names) + "\r\n",
    "commas": ", ".join,
    "a JSON list": json.dumps,
    "Python's dict": lambda names: str(dict(enumerate(names))),
    "numbers by name": lambda names: json.dumps(
        {name: names.index(name) for name in sorted(names)}
    ),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_only_the_entries_of_a_table_count(form):
    assert breaks(form(NAMES), json.dumps(NAMES, indent=2), 14) == []
    assert "another order" in breaks(form(NAMES), form(NAMES[::-1]), 14)[0]
    assert "removed" in breaks(form(NAMES), None, 14)[0]
    assert breaks(form(NAMES), None, 384) == []


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("Dec 26, 2026", 2),
        ("26,12,2026", 3),
        ("Trained on the new set.\nDo not use for night shots.", 2),
        ("[640, 640]", 2),
        ("{'batch': 1, 'half': False}", 2),
        ("0123456789abcdef0123456789abcdef01234567", 40),
        ("[" * 100_000, 2),
    ],
    ids=lambda each: str(each)[:20],
)
def test_other_entries_may_change(text, size):
    assert breaks(text, None, size) == []


def test_a_short_table_is_known_by_its_key_or_its_exact_length():
    assert breaks("cat,dog", "dog,cat", 2)
    assert breaks("traffic light, stop sign", "stop sign, traffic light", 6, key="class_names")
    assert breaks("0123456789", "9876543210", 11, key="charset")
