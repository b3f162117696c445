"""The two tiers of tests. `make test` runs those that are not marked `slow`.

A test is slow if it starts a server or the command, downloads a model, needs an extra or a
browser, or takes several seconds. Most are marked here, by their path or their fixtures.
"""

import pytest

from tests.support import ROOT

QUICK = "not slow"
SLOW_PATHS = [
    ROOT / "tests" / path
    for path in (
        "compatibility/test_stored_data.py",
        "e2e",
        "operations",
        "service/api/test_schemathesis.py",
        "service/client/publishing/test_sync.py",
        "service/registry/catalog/test_exports.py",
        "service/registry/catalog/test_goldens.py",
        "service/registry/catalog/test_policies.py",
        "service/registry/maintenance",
        "service/registry/publishing/test_gate_cannot_be_skipped.py",
        "service/registry/publishing/test_publications.py",
        "service/registry/webhooks/test_check_services.py",
        "service/server",
        "service/web/test_browser.py",
        "service/web/test_two_people.py",
        "workers/engine/pytorch",
        "workers/jobs",
        "workers/worker",
    )
]
SLOW_FIXTURES = {"browser", "peer", "postgres", "redis", "seaweed", "server"}

_in_quick_test = False


def require_slow_tier(what):
    """Keeps the quick tier quick, and free of downloads."""
    if _in_quick_test:
        pytest.fail(f"This test {what}, so mark it with `@pytest.mark.slow`.")


def pytest_ignore_collect(collection_path, config):
    """Only importing these, with PyTorch among them, would take seconds."""
    return (config.option.markexpr == QUICK and collection_path in SLOW_PATHS) or None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        on_slow_path = any(map(item.path.is_relative_to, SLOW_PATHS))
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        on_postgres = any(isinstance(value, str) and value == "postgresql" for value in parameters)
        if on_slow_path or on_postgres or SLOW_FIXTURES & set(item.fixturenames):
            item.add_marker("slow")
    # A shared server polls from its first use until the end, so the files that use one come last.
    late = {item.path for item in items if {"seaweed", "server"} & set(item.fixturenames)}
    items.sort(key=lambda item: item.path in late)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    global _in_quick_test
    _in_quick_test = item.get_closest_marker("slow") is None
