"""The audit trail."""


def test_the_audit_trail_is_filtered_by_model_actor_kind_and_time(inproc_each_db, samples):
    admin, pipeline = (
        inproc_each_db.client("operator", "admin"),
        inproc_each_db.client("ci", "writer"),
    )
    admin.push("other", samples.model())
    pipeline.push("m", samples.model(), goldens=samples.goldens, publish="production")

    def kinds(*model, **filters):
        return [event.kind for event in reversed(admin.events(*model, **filters))]

    expected = ["model.created", "version.created", "goldens.changed", "report.passed"]
    assert kinds("m") == kinds(actor="ci") == [*expected, "alias.published"]
    assert kinds(kind="report") == ["report.failed", "report.passed"]
    recorded = admin.events(kind="goldens.changed")[0].created_at
    assert kinds("m", until=recorded) == expected[:2]
    assert kinds(since=recorded) == [*expected[2:], "alias.published"]
    assert kinds(kind="token") == ["token.created"] * 2 and pipeline.events(kind="token") == []
