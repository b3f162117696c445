"""What a deployment target can run. The built-in profiles are in `targets.yaml`."""

from collections.abc import Collection, Iterator, Mapping
from functools import cache
from importlib.resources import files
from typing import Annotated, NamedTuple, Self

from pydantic import AfterValidator, Field, model_validator

from onnxgate.domain.base import Document, Name, Text
from onnxgate.domain.documents.yaml import load_yaml
from onnxgate.domain.errors import Invalid, quoted, suggestion
from onnxgate.domain.signature import Signature
from onnxgate.domain.triton_rules import triton_faults

_DEFAULT_DOMAIN = "ai.onnx"
_ML_DOMAIN = "ai.onnx.ml"

Version = Annotated[int, Field(ge=1)]


def _known(target: "str | TargetProfile") -> "str | TargetProfile":
    if isinstance(target, str):
        try:
            profile_of(target)
        except Invalid as problem:
            raise ValueError(problem.detail) from None
    return target


class TargetProfile(Document):
    """What is left out is not checked."""

    name: Name
    based_on: Annotated[Name, AfterValidator(_known)] | None = None
    """A built-in profile that gives whatever this one leaves out."""
    min_opset: Version | None = None
    max_opset: Version | None = None
    max_ml_opset: Version | None = None
    """Of the domain `ai.onnx.ml`."""
    max_ir_version: Version | None = None
    operators: list[Name] | None = None
    """All that the target runs, as `Conv` or `com.microsoft.Attention`."""
    extra_operators: list[Name] = Field(default=[])
    """Those that your plugins add."""
    tensors_only: bool | None = None
    """Whether every input and output must be a plain tensor."""
    triton_config: bool | None = None
    """Whether Triton's `config.pbtxt` must be able to describe every input and output."""
    note: Text | None = None
    """Said in every report."""

    @model_validator(mode="after")
    def _has_room_for_an_opset(self) -> Self:
        if self.min_opset and self.max_opset and self.min_opset > self.max_opset:
            raise ValueError("`min_opset` is above `max_opset`")
        return self


#: A built-in profile's name, or a profile of one's own.
Target = Annotated[Name | TargetProfile, AfterValidator(_known)]


@cache
def built_in_profiles() -> dict[str, TargetProfile]:
    data = load_yaml(files("onnxgate.domain").joinpath("targets.yaml").read_bytes())
    return {name: TargetProfile.model_validate(profile) for name, profile in data.items()}


def profile_of(target: str | TargetProfile) -> TargetProfile:
    """The whole profile, with what it takes from the one that it is based on."""
    if isinstance(target, TargetProfile):
        if target.based_on is None:
            return target
        return profile_of(target.based_on).model_copy(update=target.model_dump(exclude_none=True))
    profiles = built_in_profiles()
    if target not in profiles:
        raise Invalid(
            "unknown_target",
            f"There is no target `{target}`.{suggestion(target, profiles)} The built-in ones are "
            f"{quoted(profiles, len(profiles))}.",
        )
    return profiles[target]


class Requirements(NamedTuple):
    """What a model asks of whatever runs it."""

    ir_version: int
    opsets: Mapping[str, int]
    operators: Collection[str]
    """Without the model's own functions, whose bodies are judged in their place."""
    signature: Signature


def target_faults(profile: TargetProfile, needs: Requirements) -> Iterator[str]:
    """Yield each reason why the target cannot run a model."""
    ir_version, opsets, operators, signature = needs
    opset = opsets.get(_DEFAULT_DOMAIN)
    ceilings = [
        (
            "IR version",
            ir_version,
            profile.max_ir_version,
            "The step `set_ir_version` can lower it",
        ),
        ("opset", opset, profile.max_opset, "The step `convert_opset` can lower it"),
        (f"`{_ML_DOMAIN}` opset", opsets.get(_ML_DOMAIN), profile.max_ml_opset, "Export it again"),
    ]
    for what, value, most, advice in ceilings:
        if value and most and value > most:
            yield f"The {what} is {value}, and {profile.name} takes at most {most}. {advice}."
    if opset and profile.min_opset and opset < profile.min_opset:
        yield (
            f"The opset is {opset}, and {profile.name} takes at least {profile.min_opset}. The "
            "step `convert_opset` can raise it."
        )
    if profile.operators is not None:
        listed = {*profile.operators, *profile.extra_operators}
        lacking = [name for name in operators if not {name, f"{_DEFAULT_DOMAIN}.{name}"} & listed]
        if lacking:
            yield (
                f"{profile.name} does not run {quoted(sorted(lacking), 30)}. Replace those nodes "
                "(`replace_node`), or list a plugin's operators in `extra_operators`."
            )
    if profile.triton_config:
        yield from triton_faults(signature)
    elif profile.tensors_only:
        yield from _non_tensors(profile, signature, "ai.onnx.ml.ZipMap" in operators)


def _non_tensors(profile: TargetProfile, signature: Signature, has_zipmap: bool) -> Iterator[str]:
    for side, ports in (("Input", signature.inputs), ("Output", signature.outputs)):
        for port in ports:
            if "<" in port.dtype:
                zipped = has_zipmap and port.dtype.startswith("sequence<map")
                advice = " The step `remove_zipmap` makes it one." if zipped else ""
                yield (
                    f"{side} `{port.name}` is a {port.dtype}, and {profile.name} needs a plain "
                    f"tensor.{advice}"
                )
