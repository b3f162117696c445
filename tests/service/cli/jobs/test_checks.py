import pytest

from onnxgate.cli import options
from onnxgate.cli.main import main
from onnxgate.registry.jobs import leases


@pytest.mark.slow
def test_interrupting_a_check_of_all_versions_cancels_those_that_wait(inproc, samples, monkeypatch):
    client = inproc.client()
    for name in "ab":
        client.push(name, samples.model(), goldens=samples.goldens, publish="live")

    def interrupt_after_one_job(_):
        leases.finish(inproc.registry, leases.claim(inproc.registry))
        raise KeyboardInterrupt

    monkeypatch.setattr(client, "wait", interrupt_after_one_job)
    monkeypatch.setattr(options, "open_client", lambda: client)
    monkeypatch.setattr("sys.argv", ["onnxgate", "check", "--all", "--dry-run"])
    with pytest.raises(SystemExit):
        main()

    checks = [job for job in inproc.client().jobs() if job.kind == "check"]
    assert sorted(job.state for job in checks) == ["cancelled", "done"]
