import sys

import pytest

from tests.operations.deployments import Cluster, Embedded
from tests.operations.drill import drill

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds children through /proc")


@pytest.mark.parametrize("deployment", [Cluster, Embedded])
def test_every_accepted_job_ends_once_whatever_is_broken(tmp_path, deployment):
    faults = len(deployment.FAULTS)
    summary = drill(tmp_path, jobs=28, faults=faults, seed=1, embedded=deployment is Embedded)

    assert summary["breaches"] == []
    assert summary["faults"] == dict.fromkeys(deployment.FAULTS, 1)
    assert summary["jobs_started_again"] > 0
