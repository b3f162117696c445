"""Read JSON and YAML as people save them, into values that any database and client can hold."""

import json
import math
import re
from collections.abc import Hashable, Iterable
from typing import Any, ClassVar, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from onnxgate.domain.errors import Invalid, Malformed, quoted, suggestion

DocumentT = TypeVar("DocumentT", bound=BaseModel)

_MOST_REPEATED_VALUES = 100_000
_DEEPEST = 100
_CODE_FENCE = re.compile(r"\A(\s*)```\w*[ \t]*(?=[\r\n])(.*)```\s*\Z", re.DOTALL)
_SURROGATE = re.compile("[\ud800-\udfff]")
_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_NO_BREAK_SPACE = re.compile(r"^(?:[ -]*|[^\n\"'#:]*:)\xa0", re.MULTILINE)
_UNKNOWN_TAG = re.compile(r"Input tag '(.*)' found using '(\w+)' does not match [^:]*: (.*)")
#: Habits that the parsers refuse without naming them.
_SLIPS = {
    re.compile(r"^\s*(//|/\*)"): "JSON has no comments; remove them.",
    re.compile(r",\s*[\]}]"): "JSON allows no comma after the last item.",
    re.compile("[\u201c\u201d]"): "Use straight quotes, not typographic ones.",
    re.compile("\xa0"): "Replace the no-break space with a plain one.",
}
_YAML_TAG = "tag:yaml.org,2002:"
#: YAML 1.2's plain scalars. In PyYAML's 1.1, `1e-5` is text, `no` is false and `010` is 8.
_PLAIN_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]*)|0x[0-9a-fA-F]+",
    "float": r"[-+]?(\.[0-9]+|[0-9]+\.[0-9]*|[0-9]+(?=[eE]))([eE][-+]?[0-9]+)?"
    r"|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)",
    "merge": r"<<",
}


def decode_text(raw: bytes, what: str, *, errors: str = "strict") -> str:
    """Decode UTF-8, UTF-16 or UTF-32, without a byte-order mark or a Markdown code fence."""
    encoding = json.detect_encoding(raw)
    try:
        text = raw.decode(encoding, errors)
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise _malformed(f"Line {line} of {what} is not UTF-8. Save the file as UTF-8.") from None
    return _CODE_FENCE.sub(r"\1\2", text.lstrip("\ufeff"))


def parse_json(raw: bytes, what: str, *, finite: bool = True) -> Any:
    """`finite=False` lets NaN and infinities through."""
    if not (text := decode_text(raw, what)).strip():
        raise _malformed(f"Cannot read {what}: it is empty.")
    try:
        parsed = json.loads(text, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise _unreadable(what, "JSON", error) from None
    if finite or _ESCAPED_SURROGATE.search(text):
        _require_plain(parsed, what, len(text), finite=finite)
    return parsed


def parse_document(raw: bytes, what: str) -> Any:
    """Parse JSON or YAML, told apart by content. An empty document is None."""
    text = decode_text(raw, what)
    try:
        parsed = json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        parsed = _parse_yaml(text, what, error)
    except (ValueError, RecursionError) as error:
        raise _unreadable(what, "JSON", error) from None
    _require_plain(parsed, what, len(text))
    return parsed


def validate(kind: type[DocumentT], data: Any, what: str) -> DocumentT:
    if data is None:
        raise invalid_document(what, [("", "It is empty")])
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        faults = [(".".join(map(str, fault["loc"])), fault["msg"]) for fault in error.errors()]
        raise invalid_document(what, faults) from None


def invalid_document(what: str, faults: Iterable[tuple[str, str]]) -> Invalid:
    """The refusal for a list of (place, complaint) pairs from pydantic."""
    sentences = []
    for place, complaint in faults:
        complaint = complaint.removeprefix("Value error, ").rstrip(".")
        complaint = complaint.replace("Extra inputs are not permitted", "unknown key")
        complaint = re.sub(r"a valid dictionary or instance of \w+", "keys and values", complaint)
        if tag := _UNKNOWN_TAG.fullmatch(complaint):
            known = re.findall("'([^']*)'", tag[3])
            hint = suggestion(tag[1].lower(), known) or f" There are {quoted(known, len(known))}."
            complaint = f"unknown {tag[2]} `{tag[1]}`.{hint}".rstrip(".")
        sentences.append(f"`{place}`: {complaint}" if place else complaint)
    detail = f"Cannot accept {what}. {'; '.join(sentences[:10])}.".replace("?.", "?")
    return Invalid("invalid_request", storable(detail))


def storable(text: str) -> str:
    """The text with NUL and lone surrogates, which PostgreSQL and UTF-8 refuse, as escapes."""
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")


def _parse_yaml(text: str, what: str, as_json: json.JSONDecodeError) -> Any:
    if text.lstrip().startswith(("//", "/*")):
        raise _unreadable(what, "JSON", as_json)
    if found := _NO_BREAK_SPACE.search(text):
        line = text.count("\n", 0, found.end()) + 1
        raise _malformed(f"Line {line} of {what} has a no-break space. Type a plain one.")
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError, LookupError, RecursionError) as error:
        if text.lstrip().startswith(('{"', "{\n", "{\r", "[")):
            raise _unreadable(what, "JSON", as_json) from None
        raise _unreadable(what, "JSON or YAML", error) from None


def _unreadable(what: str, language: str, error: Exception) -> Malformed:
    cause, cure = " ".join(str(error).split()), ""
    if isinstance(error, RecursionError):
        cause = "it is nested too deeply"
    elif isinstance(error, json.JSONDecodeError):
        cause = f"{error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}"
        cure = _json_cure(error.doc[: error.pos].rstrip(), error.doc[error.pos :][:80])
    elif isinstance(error, yaml.MarkedYAMLError) and (mark := error.problem_mark):
        cause = f"{error.problem} at line {mark.line + 1}, column {mark.column + 1}"
        cure = "Indent with spaces, not tabs." if "'\\t'" in cause else ""
    return _malformed(f"Cannot read {what} as {language}: {cause}. {cure}".strip())


def _json_cure(before: str, after: str) -> str:
    if not after.strip():
        return "The file seems to be cut off."
    places = (after, before[-1:] + after)
    return next((cure for slip, cure in _SLIPS.items() if any(map(slip.match, places))), "")


def _malformed(detail: str) -> Malformed:
    return Malformed("malformed_document", storable(detail))


def _without_repeats(pairs: Iterable[tuple[Hashable, Any]]) -> dict[Any, Any]:
    mapping = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"the key `{key}` appears twice")
        mapping[key] = value
    return mapping


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        None: [
            (_YAML_TAG + tag, re.compile(f"(?:{form})$")) for tag, form in _PLAIN_SCALARS.items()
        ]
    }
    yaml_constructors: ClassVar[dict[Any, Any]] = {
        tag: construct
        for tag, construct in yaml.SafeLoader.yaml_constructors.items()
        if tag is None or tag.removeprefix(_YAML_TAG) in (*_PLAIN_SCALARS, "str", "seq", "map")
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key for key, _ in node.value] if isinstance(node, yaml.MappingNode) else []
        for key in keys:
            if key.tag.removeprefix(_YAML_TAG) not in ("str", "merge"):
                shown = f"`{key.value}` " if isinstance(key, yaml.ScalarNode) else ""
                line = key.start_mark.line + 1
                raise ValueError(f"the key {shown}in line {line} is not text. Put it in quotes")
        _without_repeats((key.value, None) for key in keys if isinstance(key, yaml.ScalarNode))
        return super().construct_mapping(node, deep)


def _require_plain(parsed: Any, what: str, length: int, *, finite: bool = True) -> None:
    pending: list[tuple[tuple[str | int, ...], Any]] = [((), parsed)]
    budget = length + _MOST_REPEATED_VALUES  # only YAML's anchors give more values than characters
    while pending:
        path, value = pending.pop()
        if isinstance(value, dict | list):
            budget -= len(value)
            if budget < 0:
                raise _malformed(f"The anchors of {what} expand too far.")
            if len(path) >= _DEEPEST:
                raise _malformed(f"Cannot read {what}: it is nested too deeply.")
            items = value.items() if isinstance(value, dict) else enumerate(value)
            pending += [((*path, key), item) for key, item in items]
            pending += [(path, key) for key in value] if isinstance(value, dict) else []
        elif complaint := _complaint(value, finite):
            raise invalid_document(what, [(".".join(map(str, path)), complaint)])


def _complaint(value: Any, finite: bool) -> str | None:
    if isinstance(value, str) and (half := _SURROGATE.search(value)):
        return f"`{half[0]}` is a lone surrogate, half of a character. Write the character itself"
    if isinstance(value, float) and finite and not math.isfinite(value):
        return f"{'NaN' if math.isnan(value) else 'infinity'} is not allowed. Give a finite number"
    return None
