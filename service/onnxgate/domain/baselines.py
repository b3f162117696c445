"""Which published version a relative rule compares with.

`aliases` maps each alias to its version, in the order of their last moves.
"""

from collections.abc import Collection, Iterator, Mapping

from onnxgate.domain.errors import quoted, suggestion
from onnxgate.domain.policy import DEFAULT_BASELINE, Policy

PRODUCTION = "production"


def default_alias(
    aliases: Mapping[str, int], target: str | None, rechecked: int | None = None
) -> str | None:
    """The alias for rules with no `against`. `target` is the one that is to be moved.

    A version that is `rechecked` with no target is probably bound for an alias that it is not at.
    """
    for alias in (PRODUCTION, target):
        if alias in aliases:
            return alias
    others = [alias for alias, version in aliases.items() if version != rechecked]
    return next(reversed(others or list(aliases)), None)


def baseline_version(
    against: str, aliases: Mapping[str, int], target: str | None = None
) -> int | None:
    alias = default_alias(aliases, target) if against == DEFAULT_BASELINE else against
    return aliases.get(alias) if alias else None


def shown_baselines(policy: Policy) -> set[str]:
    """A report shows the baseline's metrics even if no rule compares with them."""
    with_metrics = (entry for entry in policy.tolerances.values() if entry.metric_limits)
    return policy.baselines | {entry.against or DEFAULT_BASELINE for entry in with_metrics}


def unknown_baselines(
    policy: Policy, compared: Collection[str], aliases: Mapping[str, int], version: int | None
) -> dict[str, str]:
    """Each `against` that looks misspelled, and so would switch its rules off, with a sentence."""
    if set(aliases.values()) <= {version}:
        return {}
    declared = {*(policy.aliases or ()), *policy.approvals, policy.on_upload.publish}
    known = {DEFAULT_BASELINE, PRODUCTION, *aliases, *declared}
    return {
        against: f"The policy compares with the alias `{against}`, which has never existed. The "
        f"model has {quoted(aliases)}.{suggestion(against, aliases)} Correct `against`, or if the "
        "alias is yet to come, declare it under `aliases`."
        for against in sorted(set(compared) - known)
    }


def missed_baselines(
    policy: Policy,
    compared: Mapping[str, int | None],
    aliases: Mapping[str, int],
    version: int,
    target: str | None,
) -> Iterator[str]:
    """Yield what a report that `compared` with these lacks for a publication at `target`."""
    if DEFAULT_BASELINE in compared and target in aliases:
        needed = baseline_version(DEFAULT_BASELINE, aliases, target)
        if needed not in (compared[DEFAULT_BASELINE], version):
            yield f"version {needed}, which is at `{default_alias(aliases, target)}`"
    for against in unknown_baselines(policy, compared, aliases, version):
        yield f"a version at `{against}`, an alias that has never existed"
