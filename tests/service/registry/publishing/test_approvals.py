"""Who may approve, and what becomes of a request that waits."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import event, insert, select

from onnxgate.store.tables.jobs import Job
from tests.support.refusals import refusal
from tests.support.team import APPROVALS, Team, warnings

pytestmark = pytest.mark.slow


NEEDS_F1 = APPROVALS | {"checks": {"metrics": {"min": {"f1": 0.9}}}}


def test_whoever_pushed_the_same_bytes_cannot_approve(team, samples, inproc):
    team.reviewer.set_policy("m", NEEDS_F1)
    team.push(file := samples.model(), metrics={"f1": 0.5})
    job = team.push(file, by=team.reviewer, metrics={"f1": 0.99}, publish="production")

    assert refusal(team.reviewer.approve, "m", 1).code == "self_approval"
    team.second.approve("m", 1)
    assert team.outcome(job) == ("published", [])


@pytest.mark.parametrize(("policy", "may_approve"), [(NEEDS_F1, False), (APPROVALS, True)])
def test_whoever_set_a_metric_that_the_report_read_cannot_approve(
    policy, may_approve, inproc_each_db, samples
):
    team = Team(inproc_each_db, samples)
    team.reviewer.set_policy("m", policy)
    team.push(metrics={"f1": 0.5})
    team.reviewer.update_version("m", 1, metrics={"f1": 0.99})
    team.second.update_version("m", 1, tags={"metrics": "looked at"})
    team.pipeline.edit("m", 1, standardize=True)

    answer = team.reviewer.http.post("/models/m/versions/2/approvals", json={"decision": "approve"})

    assert answer.status_code == (201 if may_approve else 403)
    team.second.approve("m", 2)


def test_an_approval_stops_counting_once_its_giver_pushes_the_bytes(team, samples):
    team.reviewer.set_policy("m", APPROVALS)
    team.push(file := samples.model(), publish="production")
    team.reviewer.approve("m", 1)
    team.reviewer.set_policy("m", APPROVALS)
    team.push(other := samples.model())
    team.second.approve("m", 2)

    job = team.push(other, by=team.second, publish="production")
    team.push(file, by=team.reviewer)

    assert team.outcome(job) == ("awaiting_approval", ["approval_required"])
    assert warnings(team.pipeline.resolve("m", "production")) == ["self_approval"]


def test_a_request_resumes_when_its_rejection_is_lifted(team):
    team.reviewer.set_policy("m", APPROVALS)
    job = team.push(standardize=True, publish="production")

    team.reviewer.reject("m", 1)
    assert team.outcome(job) == ("refused", ["rejected", "approval_required"])
    team.second.lift_rejection("m", 1)
    assert team.outcome(job) == ("awaiting_approval", ["approval_required"])
    team.second.approve("m", 2)

    assert team.aliases() == {"production": 2}


def test_cancelling_ends_all_equal_requests_even_while_they_are_rejected(team, samples):
    team.reviewer.set_policy("m", APPROVALS)
    file = samples.model()
    jobs = [team.push(file, publish="production") for _ in range(2)]
    team.reviewer.reject("m", 1)

    team.pipeline.cancel(jobs[0].id)
    team.reviewer.approve("m", 1)

    assert [team.outcome(job) for job in jobs] == [("refused", ["cancelled"])] * 2
    assert team.aliases() == {}


def test_520_equal_requests_cost_an_approval_no_more_than_two(team, inproc, samples):
    def selects_of_approving(requests):
        file = samples.model()
        job = [team.push(file, publish="production") for _ in range(2)][-1]
        with inproc.registry.write() as session:
            row = session.execute(select(Job.__table__).filter_by(key=job.id)).one()._asdict()
            del row["id"]
            for n in range(requests - 2):
                copy = row | {"key": f"{job.id}{n}", "idempotency_key": None}
                session.execute(insert(Job.__table__), copy)
        statements = []

        def record(connection, cursor, statement, *_):
            statements.append(statement)

        event.listen(engine := inproc.registry.database.engine, "before_cursor_execute", record)
        team.reviewer.approve("m", job.version)
        event.remove(engine, "before_cursor_execute", record)
        return sum(statement.startswith(("SELECT", "WITH")) for statement in statements)

    team.release()
    team.reviewer.set_policy("m", APPROVALS)

    assert selects_of_approving(520) == selects_of_approving(2)
    assert [job.publication.state for job in team.admin.jobs()] == ["published"] * 523
    assert len(team.admin.events("m", kind="publication.awaiting_approval")) == 2


def test_simultaneous_approvals_move_the_alias_once(inproc_each_db, samples):
    team = Team(inproc_each_db, samples)
    team.reviewer.set_policy("m", {"approvals": {"production": 4}})
    job = team.push(publish="production")
    people = [inproc_each_db.client(f"person-{n}", "approver") for n in range(4)]

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(lambda person: person.approve("m", 1), people[:3] * 2))
        assert team.aliases() == {}
        list(threads.map(lambda person: person.approve("m", 1), [people[3], team.second] * 3))

    assert team.outcome(job) == ("published", [])
    assert len(team.admin.alias_history("m", "production")) == 1
