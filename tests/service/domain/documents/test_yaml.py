import pytest

from onnxgate.domain.documents.yaml import dump_yaml, load_yaml


@pytest.mark.parametrize("text", ["007", "0o7", "0b1", "-0x1", "2024_01", "2024-13-45", "=", "y"])
@pytest.mark.parametrize("directive", ["", "%YAML 1.1\n---\n"])
def test_an_identifier_stays_text_as_a_key_and_as_a_value(directive, text):
    assert load_yaml(f"{directive}{text}: {text}") == {text: text}


def test_a_number_may_start_with_its_point():
    assert load_yaml("[.5e3, -.5e1, .5]") == [500.0, -5.0, 0.5]


def test_a_repeated_key_is_refused_next_to_a_merge_key():
    with pytest.raises(ValueError, match="`y` appears twice"):
        load_yaml("a: &a {x: 1}\nb: {<<: *a, y: 1, y: 2}")


def test_another_programs_file_may_hold_what_json_cannot():
    parsed = load_yaml(b"labels: {0: cat}\nblob: !!binary aGk=", strict=False)
    assert parsed == {"labels": {0: "cat"}, "blob": b"hi"}


def test_dumped_yaml_keeps_its_order_and_means_the_same_in_yaml_1_1():
    document = {"y": {"atol": 1e-5}, "names": ["on", "1:30", "1e3", "größe"]}
    assert (
        dump_yaml(document) == "y:\n  atol: 1.0e-05\nnames:\n- 'on'\n- '1:30'\n- '1e3'\n- größe\n"
    )


def test_long_text_survives_a_dump():
    documents = [{"note": "\n" + "a" * length + "\\word word"} for length in range(60, 100)]
    assert [load_yaml(dump_yaml(document)) for document in documents] == documents


@pytest.mark.parametrize("text", [".5e3", "-.5e3", "a\x85b", "007", "null"])
def test_text_that_looks_like_something_else_survives_a_dump(text):
    assert load_yaml(dump_yaml({"note": text})) == {"note": text}
