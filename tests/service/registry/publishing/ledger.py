"""A simple model of what people did, and of what may be served. It uses no rule of the product."""

from collections import defaultdict
from dataclasses import dataclass, field
from operator import attrgetter

from tests.support.simulated_worker import EXPORTED_NAMES, Content

BAD_WEIGHTS = 0
MIN_F1 = 0.9
ALL_FILES, GRAPH = attrgetter("content"), attrgetter("content.graph")


@dataclass
class Entry:
    content: Content
    parent: "Entry | None"
    f1: float | None = None
    metric_setters: set[str] = field(default_factory=set)
    checked_under: int | None = None
    approvers: set[str] = field(default_factory=set)
    deleted: bool = False

    @property
    def upload(self):
        return self.parent.upload if self.parent else self

    @property
    def has_uploads_metrics(self):
        return self.content.lossy_steps == self.upload.content.lossy_steps

    @property
    def is_sound(self):
        """The goldens fit only an upload that has the exporter's names."""
        return self.content.weights != BAD_WEIGHTS and self.upload.content.outputs == EXPORTED_NAMES


class Ledger:
    def __init__(self):
        self.versions = {}
        self.job_authors = {}
        self.makers = defaultdict(set)
        self.withdrawn = set()
        self.rejections = set()
        """(number, person)"""
        self.overrides = set()
        """(number, withdrawn): an approver has published it directly since that withdrawal."""
        self.policy, self.policy_changes = {}, 0
        self.history = defaultdict(list)
        """For each alias: (kind, version, the version before)."""

    def stored(self, job, number, content, parent, metrics):
        self.versions.setdefault(number, Entry(content, self.versions.get(parent)))
        self.makers[content.graph].add(self.job_authors[job])
        if metrics:
            self.set_f1(number, metrics["f1"], self.job_authors[job])

    def checked(self, number):
        entry = self.versions[number]
        entry.checked_under, entry.approvers = self.policy_changes, set()
        return entry.is_sound

    def set_f1(self, number, value, person):
        if (entry := self.versions[number]).f1 != value:
            entry.f1 = value
            entry.metric_setters.add(person)

    def set_policy(self, policy):
        self.policy_changes += policy != self.policy
        self.policy = policy

    def decide(self, number, decision, person):
        if decision == "approve":
            self.versions[number].approvers.add(person)
            self.rejections.discard((number, person))
        elif decision == "reject":
            self.versions[number].approvers.discard(person)
            self.rejections.add((number, person))
        else:
            self.rejections = {each for each in self.rejections if each[0] != number}

    def delete_model(self):
        for entry in self.versions.values():
            entry.deleted = True
        self.history.clear()
        self.set_policy({})

    def served(self):
        last = {alias: moves[-1] for alias, moves in self.history.items() if moves}
        return {alias: number for alias, (kind, number, _) in last.items() if kind != "unpublish"}

    def sources(self, entry, bytes_of):
        """Its bytes, and those that it was made from. An edit stays one if uploaded again."""
        first = next(each for each in self.versions.values() if bytes_of(each) == bytes_of(entry))
        earlier = [each for each in (entry.parent, first) if each and each is not entry]
        return {bytes_of(entry)}.union(*(self.sources(each, bytes_of) for each in earlier))

    def comes_from(self, number, others, bytes_of=ALL_FILES):
        sources = self.sources(self.versions[number], bytes_of)
        return any(bytes_of(self.versions[other]) in sources for other in others)

    def authors(self, number):
        entry = self.versions[number]
        setters = entry.upload.metric_setters if "checks" in self.policy else set()
        return setters.union(*(self.makers[graph] for graph in self.sources(entry, GRAPH)))

    def breaks_callers(self, alias, number):
        if not self.history[alias]:
            return False
        old, new = (self.versions[each].content for each in (self.history[alias][-1][1], number))
        return old.outputs != new.outputs or old.vocabulary not in ("", new.vocabulary)

    def faults_of_serving(self, number):
        if self.versions[number].deleted:
            yield "deleted"
        if self.comes_from(number, self.withdrawn):
            yield "withdrawn"
        standing = {other for other in self.withdrawn if (number, other) not in self.overrides}
        if self.comes_from(number, standing, GRAPH):
            yield "has a withdrawn graph"
        if self.comes_from(number, {rejected for rejected, _ in self.rejections}):
            yield "rejected"

    def faults_of_publishing(self, alias, number, publisher):
        """`publisher` is None for a job."""
        entry = self.versions[number]
        yield from self.faults_of_serving(number)
        blocked = self.withdrawn | {rejected for rejected, _ in self.rejections}
        by_approver = publisher and publisher.role == "approver"
        if self.comes_from(number, blocked, GRAPH) and not by_approver:
            yield "has a blocked graph"
        if entry.checked_under != self.policy_changes or not entry.is_sound:
            yield "has not passed"
        f1 = entry.upload.f1 if entry.has_uploads_metrics else None
        if "checks" in self.policy and (f1 or 0) < MIN_F1:
            yield "has a low metric"
        needed = self.policy.get("approvals", {}).get(alias, 0)
        if len(entry.approvers - self.authors(number)) < needed:
            yield "lacks approvals"
        if not publisher and any(self._same_weights(entry, other) for other in self.withdrawn):
            yield "is a copy of a withdrawn version"
        if (declared := self.policy.get("aliases")) is not None:
            if alias not in declared:
                yield "undeclared alias"
            elif (earlier := declared[alias].get("after")) and not self._kept(earlier, number):
                yield "was not promoted"

    def _same_weights(self, entry, number):
        other = self.versions[number]
        same_upload = GRAPH(entry.upload) == GRAPH(other.upload)
        return same_upload and entry.content.lossy_steps == other.content.lossy_steps

    def _kept(self, alias, number):
        """Whether an alias has served a version, and its bytes were not rolled back from since."""
        content, kept = self.versions[number].content, True
        for kind, version, before in self.history[alias]:
            if kind == "publish" and self.versions[version].content == content:
                kept = True
            elif kind == "rollback" and self.versions[before].content == content:
                kept = kept and version == number
        return kept and any(version == number for _, version, _ in self.history[alias])
