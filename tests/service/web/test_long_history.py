"""A page costs the same with 10,000 versions as with three."""

import pytest
from sqlalchemy import event, insert, select, update

from onnxgate.store.tables.catalog import Model, Version
from onnxgate.store.tables.publishing import Alias, AliasMove
from tests.service.web.web_client import WebClient, publish_versions

MANY = 10_000


def paths(last):
    version = f"/models/m/versions/{last}"
    alias = "/models/m/aliases/production"
    return [
        *("/", "/jobs", "/approvals", "/audit", "/models/m", "/models/m/compare?old=1"),
        *(alias, f"{alias}/rollback"),
        *(version + view for view in ("", "/graph", "/publish", "/review", "/withdraw", "/rename")),
        *(f"{alias}/unpublish", f"{version}/check"),
    ]


def count_queries(inproc, web, path):
    statements = []

    def record(connection, cursor, statement, *_):
        statements.append(statement)

    event.listen(inproc.registry.database.engine, "before_cursor_execute", record)
    page = web.get(path)
    event.remove(inproc.registry.database.engine, "before_cursor_execute", record)
    assert page.status == 200, page.text
    return len(statements)


def add_long_history(inproc):
    """Copy version 3 into a chain of edits, each published in turn."""
    numbers = range(4, MANY + 1)
    with inproc.registry.write() as session:
        row = session.execute(select(Version.__table__).where(Version.number == 3)).one()._asdict()
        copies = [row | {"number": n, "parent": n - 1, "origin": str(n)} for n in numbers]
        for copy in copies:
            copy["digest"] = copy["graphs_digest"] = copy["origin"]
        session.execute(insert(Version.__table__), copies)
        move = session.execute(select(AliasMove.__table__).filter_by(version=3)).one()._asdict()
        links = ({"id": n, "version": n, "previous_version": n - 1} for n in numbers)
        moves = [move | link | {"fallback_id": link["id"] - 1} for link in links]
        session.execute(insert(AliasMove.__table__), moves)
        session.execute(update(Alias).values(version=MANY, move_id=MANY))
        session.execute(update(Model).values(last_version=MANY))


def add_aliases(inproc):
    with inproc.registry.write() as session:
        for n in range(4, 9):
            session.add(Alias(model_id=1, name=f"site-{n}", version=n, move_id=n))


@pytest.mark.slow
def test_each_page_makes_a_fixed_number_of_queries(inproc, samples):
    client = inproc.client("pipeline", "writer")
    publish_versions(client, samples, 2)
    client.edit("m", 2, rename={"weight": "kernel"}, publish="production")
    web = WebClient(inproc.app, inproc.token("reviewer", "approver"))
    few = [count_queries(inproc, web, path) for path in paths(3)]

    add_long_history(inproc)

    # The publish form asks what each alias would do, so it is counted before there are more.
    many = {path: count_queries(inproc, web, path) for path in paths(MANY) if "/publish" in path}
    add_aliases(inproc)
    assert [many.get(path) or count_queries(inproc, web, path) for path in paths(MANY)] == few
    [older] = [link for link in web.get("/models/m").links if "cursor=" in link]
    assert f"/models/m/versions/{MANY - 99}" in web.get(older).links


def test_no_page_reads_every_version(inproc, samples):
    publish_versions(inproc.client("pipeline", "writer"), samples, 2)
    web, steps = WebClient(inproc.app, inproc.token("reviewer", "approver")), []

    @event.listens_for(inproc.registry.database.engine, "checkout")
    def count_steps(connection, *_):
        connection.set_progress_handler(lambda: steps.append(None), 1)

    def work_with(numbers):
        with inproc.registry.write() as session:
            row = session.execute(select(Version.__table__).filter_by(number=1)).one()._asdict()
            own = ({"number": n, "root": n, "origin": str(n), "digest": str(n)} for n in numbers)
            copies = [row | each | {"graphs_digest": each["digest"]} for each in own]
            session.execute(insert(Version.__table__), copies)
            session.execute(update(Model).values(last_version=numbers[-1]))
        steps.clear()
        for path in ("/", "/models/m", "/models/m/versions/2", "/jobs", "/audit"):
            assert web.get(path).status == 200
        return len(steps)

    few = work_with(range(3, 300))
    assert work_with(range(300, 3000)) < 1.2 * few
