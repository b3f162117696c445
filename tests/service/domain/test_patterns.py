import pytest

from onnxgate.domain.patterns import captures, select


@pytest.mark.parametrize(
    ("pattern", "name", "expected"),
    [
        ("past.*.key", "past.11.key", ("11",)),
        ("past.*.*", "past.0.decoder.key", ("0", "decoder.key")),
        ("*", "", ("",)),
        ("logits", "logits", ()),
        ("out[*]", "out[3]", ("3",)),
        ("past.*.key", "pastX0.key", None),
        ("past.*.key", "past.0.keys", None),
        ("a?", "ab", None),
        ("*a" * 40 + "b", "a" * 200, None),
    ],
)
def test_only_a_star_is_special(pattern, name, expected):
    assert captures(pattern, name) == expected


def test_a_name_that_exists_as_written_is_no_pattern():
    assert select("a*", ["ab", "a*", "ac"]) == ["a*"]
    assert select("a*", ["ab", "b", "ac"]) == ["ab", "ac"]
