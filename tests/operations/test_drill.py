import sys

import pytest

from tests.operations.drill import drill
from tests.operations.rigs import Cluster, Embedded

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds children through /proc")


@pytest.mark.parametrize("rig", [Cluster, Embedded])
def test_every_accepted_job_ends_once_whatever_is_broken(tmp_path, rig):
    faults = len(rig.FAULTS)
    summary = drill(tmp_path, jobs=28, faults=faults, seed=1, embedded=rig is Embedded)

    assert summary["breaches"] == []
    assert summary["faults"] == dict.fromkeys(rig.FAULTS, 1)
    assert summary["jobs_started_again"] > 0
