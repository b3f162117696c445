import gc
import os

import pytest

# Before anything imports these libraries, and inherited by every process that a test starts.
os.environ.update(
    ORT_DISABLE_TELEMETRY="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    MLFLOW_DISABLE_TELEMETRY="true",
    DO_NOT_TRACK="1",
    AWS_EC2_METADATA_DISABLED="true",
)
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # the tests start many interpreters
for variable in [name for name in os.environ if name.startswith("ONNXGATE_")]:
    if not variable.startswith("ONNXGATE_TEST_"):
        del os.environ[variable]  # a developer's own registry must stay out of reach

pytest_plugins = ["tests.support.tiers", "tests.support.fixtures"]


def pytest_collection_finish():
    gc.freeze()  # or each full collection would scan every imported library again


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _without_skips_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _without_skips_in_ci((yield))


def _without_skips_in_ci(report):
    if report.skipped and os.environ.get("ONNXGATE_TEST_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"CI allows no skip. {report.longrepr[-1]}"
    return report
