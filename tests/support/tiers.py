"""The two tiers of tests. `make test` runs those that are not marked `slow`.

A test is slow if it starts a server or the command, downloads a model, needs an extra or a
browser, or takes several seconds. Most are marked here, by their folder or their fixtures.
"""

import pytest

from tests.support import ROOT

SLOW_FOLDERS = [ROOT / "tests" / name for name in ("e2e", "operations", "workers/engine/pytorch")]
SLOW_FIXTURES = {"browser", "peer", "postgres", "redis", "seaweed", "server"}

_in_quick_test = False


def require_slow_tier(what):
    """Keeps the quick tier quick, and free of downloads."""
    if _in_quick_test:
        pytest.fail(f"This test {what}, so mark it with `@pytest.mark.slow`.")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        in_slow_folder = any(map(item.path.is_relative_to, SLOW_FOLDERS))
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        on_postgres = any(isinstance(value, str) and value == "postgresql" for value in parameters)
        if in_slow_folder or on_postgres or SLOW_FIXTURES & set(item.fixturenames):
            item.add_marker("slow")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    global _in_quick_test
    _in_quick_test = item.get_closest_marker("slow") is None
