import pytest

from onnxgate.domain.documents.parsing import parse_document, parse_json
from onnxgate.domain.documents.validation import validate
from onnxgate.domain.errors import Problem
from onnxgate.domain.policy import Policy

YAML = "tolerances:\n  größe: {rtol: 1e-3, atol: 1.0e-5}\napprovals:\n  production: 1\n"
JSON = '{"tolerances": {"größe": {"rtol": 1e-3, "atol": 1e-5}},\n\t"approvals": {"production": 1}}'
MEANING = {
    "tolerances": {"größe": {"rtol": 0.001, "atol": 0.00001}},
    "approvals": {"production": 1},
}
SAVES = {
    "plain": str.encode,
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "UTF-16": lambda text: text.encode("utf-16"),
    "UTF-16 without a mark": lambda text: text.encode("utf-16-le"),
    "code fence": lambda text: f"```yaml\n{text}\n```\n".encode(),
}


@pytest.mark.parametrize("save", SAVES)
@pytest.mark.parametrize("text", [YAML, JSON], ids=["yaml", "json"])
def test_a_document_as_people_save_it_means_the_same(text, save):
    assert parse_document(SAVES[save](text), "the policy") == MEANING


def test_plain_yaml_scalars_mean_what_they_look_like():
    parsed = parse_document(b"no: [on, 2024-01-02, 1:30, 010, 1e3, -.5, TRUE, ~, 0x10]", "it")
    assert parsed == {"no": ["on", "2024-01-02", "1:30", "010", 1000.0, -0.5, True, None, 16]}


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("{shapes:{x:[1, 3]}, op: a}", {"shapes": {"x": [1, 3]}, "op": "a"}),
        ("{shape :[1]}", {"shape": [1]}),
        ("{a:, b:}", {"a": None, "b": None}),
        ("[a:[1], b:]", [{"a": [1]}, {"b": None}]),
        ("{input:0: x, y: [out:1]}", {"input:0": "x", "y": ["out:1"]}),
    ],
)
def test_a_colon_before_a_bracket_or_comma_ends_its_key(text, meaning):
    assert parse_document(f"it: {text}".encode(), "it") == {"it": meaning}


def test_yaml_anchors_and_merges_work():
    parsed = parse_document(b"a: &base {rtol: 1}\nb: {<<: *base, atol: 2}", "it")
    assert parsed["b"] == {"rtol": 1, "atol": 2}


LAUGHS = "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))
REFUSALS = {
    "empty": (" \n", "It is empty"),
    "surrogate": ('{"hooks": [{"python": "\\ud83d"}]}', "`hooks.0.python`: .* lone surrogate"),
    "surrogate key": ('tolerances: {"\\udc00": {}}', "`tolerances`: .* lone surrogate"),
    "surrogate key twice": ('{"\\udc00": 1, "\\udc00": 2}', "appears twice"),
    "NUL key": ('{"a\\u0000": 1}', "unknown key"),
    "NaN": (
        '{"hooks": [{"python": "a", "options": {"b": NaN}}]}',
        "options.b`: NaN is not allowed",
    ),
    "YAML NaN": ("tolerances: {y: {rtol: .nan}}", "`tolerances.y.rtol`: NaN is not allowed"),
    "overflow": ('{"tolerances": {"y": {"rtol": 1e999}}}', "infinity is not allowed"),
    "number key": ("tolerances:\n  495: {}", "`495` in line 2 is not text. Put it in quotes"),
    "null key": ("tolerances: {null: {}}", "is not text"),
    "list key": ("? [a]\n: 1", "in line 1 is not text"),
    "binary": ("contract: !!binary aGk=", "binary.* at line 1"),
    "python object": ("contract: !!python/name:os.getcwd", "python/name"),
    "wrong tag": ("contract: !!bool maybe", "maybe"),
    "twice": ("approvals: {}\napprovals: {}", "`approvals` appears twice"),
    "twice in JSON": ('{"approvals": {}, "approvals": {}}', "`approvals` appears twice"),
    "tab": ("approvals:\n\tproduction: 1", "line 2.* Indent with spaces"),
    "no-break space": ("approvals:\n  production:\xa01", "Line 2 .* no-break space"),
    "comment": ("// policy\n{}", "JSON has no comments"),
    "cut off": ('{"approvals": {"production": 1', "cut off"),
    "legacy encoding": (YAML.encode("cp1252"), "Line 2 .* is not UTF-8"),
    "deep": ("[" * 5000, "nested too deeply"),
    "endless": ("a: &a [*a]", "nested too deeply"),
    "exploding": (LAUGHS, "expand too far"),
    "a list": ("[1]", "should be keys and values"),
    "misspelled key": ("tolerance: {}", "`tolerance`: unknown key"),
    "misspelled step": (
        "on_upload: {steps: [{op: RENAME}]}",
        "unknown op `RENAME`. Did you mean `rename`",
    ),
}


@pytest.mark.parametrize("kind", REFUSALS)
def test_a_bad_policy_is_refused_in_words_that_can_be_stored(kind):
    text, message = REFUSALS[kind]
    raw = text.encode() if isinstance(text, str) else text
    with pytest.raises(Problem, match=message) as refusal:
        validate(Policy, parse_document(raw, "the policy"), "the policy")
    assert refusal.value.status in (400, 422)
    assert b"\0" not in refusal.value.detail.encode()


def test_json_takes_nan_only_where_it_is_asked_to():
    assert parse_json(b"[Infinity]", "the goldens", finite=False) == [float("inf")]
    with pytest.raises(Problem, match="infinity is not allowed"):
        parse_json(b"[Infinity]", "the request")
    with pytest.raises(Problem, match="no comma after the last item"):
        parse_json(b"[1,\n]", "the request")


def test_a_long_text_that_anchors_repeat_counts_each_time():
    text = f"- &long {'n' * 20_000}\n" + "- *long\n" * 250
    with pytest.raises(Problem, match=r"anchors expand too far, and the limit is 4\.0 MiB"):
        parse_document(text.encode(), "it")
