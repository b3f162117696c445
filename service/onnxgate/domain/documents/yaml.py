"""Read and write YAML with ruamel.yaml. No other module imports that library."""

import io
import re
import sys
from typing import Any, ClassVar

from ruamel.yaml import YAML
from ruamel.yaml.composer import Composer
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import ScalarNode
from ruamel.yaml.representer import SafeRepresenter
from ruamel.yaml.resolver import VersionedResolver
from ruamel.yaml.scanner import Scanner

_TAG = "tag:yaml.org,2002:"
_JSON_TAGS = {_TAG + name for name in ("null", "bool", "int", "float", "str", "seq", "map")}
#: Identifiers that the library would turn into a date or a number: 2024-01-02, 007, 2024_01, =.
_KEEP_AS_TEXT = re.compile(r"\d{4}-|[-+]?0[\dob]+$|[-+]0x|.*_|=$")
_FLOW_MARKS = ",[]{}"
_LEADING_POINT = re.compile(r"^[-+]?\.(?=\d)")
#: Text that YAML 1.1 readers, such as MLflow's, take for a boolean or a base-60 number.
_NEEDS_QUOTES = re.compile(r"yes|no|on|off|[-+]?[\d_]+(:[0-5]?\d)+(\.[\d_]*)?", re.IGNORECASE)


def load_yaml(source: str | bytes, *, strict: bool = True) -> Any:
    """Parse YAML 1.2, or raise a ValueError that names the cause.

    `strict` refuses repeated keys, and the keys and tags that JSON cannot hold.
    """
    yaml: Any = YAML(typ="safe", pure=True)
    yaml.Resolver, yaml.Scanner = _Resolver, _Scanner
    yaml.allow_duplicate_keys = not strict
    if strict:
        yaml.Composer, yaml.Constructor = _KeyCheckingComposer, _JsonConstructor
    yaml.composer.warn_double_anchors = False
    try:
        return yaml.load(source)
    except (YAMLError, LookupError, TypeError, OverflowError, AssertionError) as error:
        if isinstance(error, MarkedYAMLError) and (mark := error.problem_mark):
            hint = ". Indent with spaces, not tabs" if "'\\t'" in error.problem else ""
            place = f"line {mark.line + 1}, column {mark.column + 1}"
            raise ValueError(f"{error.problem} at {place}{hint}") from None
        raise ValueError(str(error)) from None


def dump_yaml(document: object, *, sort_keys: bool = False) -> str:
    """Block-style YAML that means the same in versions 1.1 and 1.2."""
    yaml: Any = YAML(typ="safe", pure=True)
    yaml.Representer = _Representer
    yaml.default_flow_style = False
    yaml.sort_base_mapping_type_on_output = sort_keys
    yaml.width = sys.maxsize  # the library can add a space to a string that it wraps
    yaml.dump(document, text := io.StringIO())
    return text.getvalue()


class _Resolver(VersionedResolver):
    processing_version = (1, 2)  # even after `%YAML 1.1`, in which `no` and `y` are booleans

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        if kind is ScalarNode:
            if _KEEP_AS_TEXT.match(value):
                return self.DEFAULT_SCALAR_TAG
            value = _LEADING_POINT.sub("0.", value)  # the library misses that .5e3 is a number
        return super().resolve(kind, value, implicit)


class _Scanner(Scanner):
    """The library takes the colon in `{shape:[1, 3]}` and `{a:, b: 1}` for part of the key."""

    def scan_plain(self) -> Any:
        token = super().scan_plain()
        if self.flow_level and token.value[1:].endswith(":") and self.reader.peek() in _FLOW_MARKS:
            token.value = token.value[:-1].rstrip()
            self.reader.pointer -= 1
        return token

    def check_value(self) -> Any:
        return (self.flow_level and self.reader.peek(1) in _FLOW_MARKS) or super().check_value()


class _KeyCheckingComposer(Composer):
    """The library's own check for repeated keys skips every mapping that has a merge key."""

    def compose_mapping_node(self, anchor: Any) -> Any:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            is_scalar = isinstance(key, ScalarNode)
            if not is_scalar or key.tag not in (f"{_TAG}str", f"{_TAG}merge"):
                shown, line = f"`{key.value}` " if is_scalar else "", key.start_mark.line + 1
                raise ValueError(f"the key {shown}in line {line} is not text. Put it in quotes")
            if key.value in seen:
                raise ValueError(f"the key `{key.value}` appears twice")
            seen.add(key.value)
        return node


class _JsonConstructor(SafeConstructor):
    yaml_constructors: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        tag: construct
        for tag, construct in SafeConstructor.yaml_constructors.items()
        if tag is None or tag in _JSON_TAGS
    }


class _Representer(SafeRepresenter):
    def represent_scalar(self, tag: Any, value: Any, style: Any = None, anchor: Any = None) -> Any:
        if tag == f"{_TAG}float" and "." not in value:
            value = value.replace("e", ".0e")  # YAML 1.1 reads 1e-05 as text
        elif tag == f"{_TAG}str" and "\x85" in value:
            style = '"'  # or it would be read back as a line break
        elif tag == f"{_TAG}str" and (
            _NEEDS_QUOTES.fullmatch(value) or _LEADING_POINT.match(value)
        ):
            style = "'"
        return super().represent_scalar(tag, value, style, anchor)
