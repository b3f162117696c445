"""Several people act at random, and the ledger judges each move of an alias.

The use cases and the database are real, and the worker is simulated. For a long run, set
ONNXGATE_TEST_STEPS, and add `-s` to see what happened.
"""

import os
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from uuid import uuid4

import pytest
from hypothesis import HealthCheck, Phase, note, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)
from sqlalchemy import select

from onnxgate.domain.approvals import ApprovalRequest
from onnxgate.domain.auth import Actor
from onnxgate.domain.deletion import CleanupRequest
from onnxgate.domain.errors import Problem
from onnxgate.domain.jobs import EditRequest, PushRequest, RecheckRequest
from onnxgate.domain.policy import Policy
from onnxgate.domain.publishing import (
    PublishRequest,
    RollbackRequest,
    UnpublishRequest,
    WithdrawRequest,
)
from onnxgate.domain.versions import VersionChanges
from onnxgate.registry.catalog import policies, versions
from onnxgate.registry.catalog.lookup import find_model, find_version
from onnxgate.registry.jobs import submissions
from onnxgate.registry.maintenance import deletion
from onnxgate.registry.publishing import (
    approvals,
    publication_plans,
    publications,
    reviews,
    rollbacks,
    withdrawals,
)
from onnxgate.store.tables.catalog import Model
from onnxgate.store.tables.publishing import Alias, AliasMove
from tests.service.registry.publishing.ledger import MIN_F1, Ledger
from tests.support.refusals import refusal
from tests.support.simulated_worker import Content, SimulatedWorker

STEPS = int(os.environ.get("ONNXGATE_TEST_STEPS", 600))
STEPS_PER_HISTORY = 60

PIPELINE, ADMIN = Actor("pipeline", "writer"), Actor("operator", "admin")
APPROVERS = [Actor(name, "approver") for name in ("first", "second", "third")]
POLICIES = [
    {"approvals": {"production": 1}},
    {},
    {"approvals": {"production": 2}},
    {"approvals": {"production": 1}, "checks": {"metrics": {"min": {"f1": MIN_F1}}}},
    {"aliases": {"staging": {}, "production": {"after": "staging"}}},
]

people = st.sampled_from([PIPELINE, PIPELINE, *APPROVERS[:2]])
approvers = st.sampled_from(APPROVERS)
aliases = st.sampled_from(["production", "production", "staging", "staging", "canary"])
edits = st.sampled_from(["swap", "swap", "rename", "quantize", "build 1", "build 2"])
scores = st.sampled_from([0.95, 0.99, 0.5])
#: Counted back from the newest version.
picks = st.integers(0, 5)
requests = st.fixed_dictionaries({"publish": aliases | st.none(), "allow_breaking": st.booleans()})
#: A job that is not run at once stays queued while people go on.
at_once = st.sampled_from([True, True, True, False])


ACTIONS = []


def action(weight, precondition, **strategies):
    """Like `rule`. Hypothesis would turn most rules off in each history, and so few would meet."""

    def register(method):
        ACTIONS.extend([(method, precondition, st.fixed_dictionaries(strategies))] * weight)
        # Hypothesis repeats the first action in its simplest histories. `approve` is cheap.
        ACTIONS.sort(key=lambda each: each[0].__name__)
        return method

    return register


class Histories(RuleBasedStateMachine):
    def __init__(self, registry, counts):
        super().__init__()
        self.registry, self.counts, self.model = registry, counts, uuid4().hex
        self.ledger = Ledger()
        self.worker = SimulatedWorker(registry, self.ledger)
        self.seen_moves = 0
        self.may_break = set()
        """The aliases for which someone has asked with `allow_breaking`."""

    def teardown(self):
        while self.worker.run_next_job():
            pass

    def has_versions(self):
        return any(not entry.deleted for entry in self.ledger.versions.values())

    def is_old(self):
        return sum(not entry.deleted for entry in self.ledger.versions.values()) >= 6

    def has_rejections(self):
        return self.ledger.rejections

    def serves_something(self):
        return self.ledger.served()

    def version(self, pick):
        numbers = [n for n, entry in self.ledger.versions.items() if not entry.deleted]
        return numbers[-1 - pick % len(numbers)]

    def served_alias(self, pick):
        return sorted(served := self.ledger.served())[pick % len(served)]

    @contextmanager
    def attempt(self, action):
        """The rest of the block is skipped if the registry refuses."""
        try:
            yield
        except Problem as problem:
            if problem.status >= 500:
                raise
            for reason in problem.reasons or [problem]:
                self.counts[f"refused: {reason.code}"] += 1
        else:
            self.counts[action] += 1

    def submit(self, use_case, person, *arguments, now):
        with self.attempt(use_case.__name__):
            job = use_case(self.registry, person, self.model, *arguments)
            self.ledger.job_authors[job.id] = person.name
            if arguments[-1].allow_breaking:
                self.may_break.add(arguments[-1].publish)
        while now and self.worker.run_next_job():
            self.judge_moves()

    @initialize(policy=st.sampled_from(POLICIES))
    def start(self, policy):
        self.change_policy(policy)
        self.release(None, "production", APPROVERS)

    @rule(data=st.data())
    def act(self, data):
        possible = [
            (method, arguments) for method, can, arguments in ACTIONS if not can or can(self)
        ]
        method, arguments = possible[data.draw(st.integers(0, len(possible) - 1))]
        note(method.__name__)
        method(self, **data.draw(arguments))

    @action(3, None, edit=st.none() | edits, alias=aliases, who=st.lists(approvers, max_size=3))
    def release(self, edit, alias, who):
        """The usual way, so that there is something to roll back and to withdraw."""
        content, request = Content(100 + len(self.ledger.versions)), {"publish": alias}
        if "aliases" in self.ledger.policy:
            self.push_content(PIPELINE, content, 0.95, edit, {"publish": "staging"}, now=True)
        self.push_content(PIPELINE, content, 0.95, edit, request, now=True)
        self.approve(who, 0)

    @action(
        2,
        has_versions,
        person=people,
        pick=picks,
        alias=aliases,
        who=st.lists(approvers, max_size=3),
    )
    def ask_and_approve(self, person, pick, alias, who):
        self.check(person, pick, {"publish": alias, "allow_breaking": True}, now=True)
        self.approve(who, pick)

    @action(
        2,
        None,
        person=people,
        weights=st.integers(0, 12),
        f1=scores,
        edit=st.none() | edits,
        request=requests,
        now=at_once,
    )
    def push(self, person, weights, f1, edit, request, now):
        self.push_content(person, Content(weights), f1, edit, request, now)

    @action(
        4,
        has_versions,
        person=people,
        pick=picks,
        files=st.sampled_from([{}, {}, {"vocabulary": "a"}, {"vocabulary": "b"}]),
        f1=scores,
        edit=st.none() | edits,
        request=requests,
    )
    def push_earlier_graph(self, person, pick, files, f1, edit, request):
        entries = list(self.ledger.versions.values())
        content = replace(entries[-1 - pick % len(entries)].content, **files)
        self.push_content(person, content, f1, edit, request, now=True)

    def push_content(self, person, content, f1, edit, request, now):
        upload = self.worker.upload(person, self.model, content)
        steps = [content.step(edit)] if edit else []
        push = PushRequest(upload=upload, steps=steps, metrics={"f1": f1}, **request)
        self.submit(submissions.push, person, push, now=now)

    @action(4, has_versions, person=people, pick=picks, edit=edits, request=requests, now=at_once)
    def edit(self, person, pick, edit, request, now):
        step = self.ledger.versions[number := self.version(pick)].content.step(edit)
        edit = EditRequest(steps=[step], **request)
        self.submit(submissions.edit, person, str(number), edit, now=now)

    @action(1, has_versions, person=people, pick=picks, request=requests, now=at_once)
    def check(self, person, pick, request, now):
        number = self.version(pick)
        self.submit(submissions.check, person, str(number), RecheckRequest(**request), now=now)

    @action(2, has_versions, person=people, pick=picks, f1=scores)
    def correct_metric(self, person, pick, f1):
        entries = self.ledger.versions
        upload = next(n for n in entries if entries[n] is entries[self.version(pick)].upload)
        with self.attempt("correct metric"):
            changes = VersionChanges(metrics={"f1": f1})
            versions.update_version(self.registry, person, self.model, str(upload), changes)
            self.ledger.set_f1(upload, f1, person.name)

    @action(4, has_versions, who=st.lists(approvers, min_size=1, max_size=3), pick=picks)
    def approve(self, who, pick):
        for person in who:
            self.decide(person, self.version(pick), "approve")

    @action(1, has_versions, person=approvers, pick=picks)
    def reject(self, person, pick):
        self.decide(person, self.version(pick), "reject")

    @action(2, has_rejections, person=approvers)
    def lift(self, person):
        self.decide(person, min(self.ledger.rejections)[0], "lift")

    def decide(self, person, number, decision):
        before, moves = self.ledger.served(), self.shown_moves(person, number, decision)
        with self.attempt(decision):
            request = ApprovalRequest(decision=decision)
            approvals.decide(self.registry, person, self.model, str(number), request)
            assert decision != "approve" or person.name not in self.ledger.authors(number)
            self.ledger.decide(number, decision, person.name)
        self.judge_moves()
        assert self.ledger.served() == before | moves, "the review page said otherwise"

    def shown_moves(self, person, number, decision):
        with self.registry.read() as session:
            model = find_model(session, person, self.model)
            version = find_version(session, model, number, deleted_too=True)
            return reviews.plan_decision(session, person, model, version, decision).publishes

    @action(6, has_versions, person=people, pick=picks, alias=aliases, allow_breaking=st.booleans())
    def publish(self, person, pick, alias, allow_breaking):
        request = PublishRequest(version=self.version(pick), allow_breaking=allow_breaking)
        breaks = self.ledger.breaks_callers(alias, request.version)
        plan = publication_plans.publication_plan(
            self.registry, person, self.model, request.version
        )
        shown = next((each for each in plan.aliases if each.alias == alias), plan.new_alias)
        offered = shown and shown.way == "direct" and (allow_breaking or not shown.breaking_changes)
        before = self.ledger.served()
        with self.attempt("publish"):
            publications.publish(self.registry, person, self.model, alias, request)
            assert allow_breaking or not breaks
        self.judge_moves({(alias, request.version): person})
        assert (self.ledger.served() != before) == bool(offered), "the form said otherwise"

    @action(3, serves_something, person=people, pick=picks)
    def roll_back(self, person, pick):
        with self.attempt("rollback"):
            alias = self.served_alias(pick)
            rollbacks.rollback(self.registry, person, self.model, alias, RollbackRequest())

    @action(1, serves_something, person=people, pick=picks)
    def unpublish(self, person, pick):
        with self.attempt("unpublish"):
            alias = self.served_alias(pick)
            publications.unpublish(self.registry, person, self.model, alias, UnpublishRequest())

    @action(
        2, has_versions, person=people, pick=picks, rollback=st.booleans(), unpublish=st.booleans()
    )
    def withdraw(self, person, pick, rollback, unpublish):
        request = WithdrawRequest(reason="Leaks.", rollback=rollback, unpublish=unpublish)
        with self.attempt("withdraw"):
            number = self.version(pick)
            withdrawals.withdraw(self.registry, person, self.model, str(number), request)
            self.ledger.withdrawn.add(number)

    @action(1, has_versions, policy=st.sampled_from(POLICIES))
    def change_policy(self, policy):
        with self.attempt("change policy"):
            policies.set_policy(self.registry, ADMIN, self.model, Policy.model_validate(policy))
            self.ledger.set_policy(policy)

    @action(1, is_old)
    def delete_model(self):
        while self.ledger.served():
            assert refusal(deletion.delete_model, self.registry, ADMIN, self.model)
            self.unpublish(ADMIN, 0)
            self.judge_moves()
        with self.attempt("delete model"):
            deletion.delete_model(self.registry, ADMIN, self.model)
            self.ledger.delete_model()
            self.seen_moves = 0

    @action(2, has_versions, what=st.sampled_from(["version", "old versions"]), pick=picks)
    def delete(self, what, pick):
        arguments = (self.registry, ADMIN, self.model)
        with self.attempt(f"delete {what}"):
            if what == "version":
                deletion.delete_version(*arguments, *(numbers := [self.version(pick)]))
            else:
                request = CleanupRequest(older_than="0s")
                numbers = deletion.delete_unpublished(*arguments, request).deleted
            for number in numbers:
                self.ledger.versions[number].deleted = True

    @invariant()
    def only_what_may_be_served_is_served(self):
        self.counts["steps"] += 1
        self.judge_moves()
        with self.registry.read() as session:
            query = select(Alias.name, Alias.version).filter_by(unpublished_at=None)
            served = dict(session.execute(query.where(self.is_ours(Alias))).all())
        assert served == self.ledger.served()
        for number in served.values():
            assert set(self.ledger.faults_of_serving(number)) <= {"rejected"}

    def is_ours(self, table):
        return (table.model_id == Model.id) & (Model.name == self.model)

    def judge_moves(self, publishers=None):
        """`publishers` says who has just published directly, by alias and version."""
        with self.registry.read() as session:
            query = select(AliasMove).where(self.is_ours(AliasMove)).order_by(AliasMove.id)
            moves = session.scalars(query.offset(self.seen_moves)).all()
        for move in moves:
            self.judge(move, (publishers or {}).get((move.alias, move.version)))
            entry = (move.kind, move.version, move.previous_version)
            self.ledger.history[move.alias].append(entry)
            self.seen_moves += 1

    def judge(self, move, publisher):
        ledger, alias, number = self.ledger, move.alias, move.version
        assert bool(move.breaking_changes) == ledger.breaks_callers(alias, number)
        self.counts[f"moved: {move.kind}"] += 1
        self.counts["moved: breaking"] += bool(move.breaking_changes)
        self.counts["moved: with a companion"] += bool(ledger.versions[number].content.vocabulary)
        if move.kind == "publish":
            if publisher in APPROVERS:
                ledger.overrides |= {(number, withdrawn) for withdrawn in ledger.withdrawn}
            assert list(ledger.faults_of_publishing(alias, number, publisher)) == []
            assert publisher or not move.breaking_changes or alias in self.may_break
            self.counts["moved: approved"] += alias in ledger.policy.get("approvals", {})
        elif move.kind == "rollback":
            assert list(ledger.faults_of_serving(number)) == []
            assert any(version == number for _, version, _ in ledger.history[alias])


@pytest.mark.slow
def test_no_history_serves_what_it_may_not(inproc, monkeypatch):
    monkeypatch.setattr(inproc.registry.notifier, "notify", lambda *_: True)
    counts = Counter()

    run_state_machine_as_test(
        lambda: Histories(inproc.registry, counts),
        settings=settings(
            derandomize=True,
            max_examples=STEPS // STEPS_PER_HISTORY,
            stateful_step_count=STEPS_PER_HISTORY,
            deadline=None,
            phases=[Phase.generate],  # shrinking would take far longer than the run
            suppress_health_check=list(HealthCheck),
        ),
    )

    print(*(f"{count:6} {what}" for what, count in sorted(counts.items())), sep="\n")
    assert counts["moved: approved"] and counts["moved: rollback"], "the histories are too tame"
