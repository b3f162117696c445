"""Run the check `probes` in this process, against a first version and its goldens."""

from onnxgate.domain.job_kinds import EditSpec
from onnxgate.domain.lineage import pair_relatives
from onnxgate.domain.policy import Policy
from onnxgate.domain.probes import ProbeDetails
from onnxgate_workers.engine import calls
from onnxgate_workers.engine.checks import CHECKS
from onnxgate_workers.engine.checks.context import CheckContext
from tests.support.engine import EngineDriver
from tests.support.files import npz

#: A busy machine must not change what a test covers.
AMPLE_TIME = {"probes": {"max_seconds": 600}}


class Prober:
    """`feed` is the only golden case."""

    def __init__(self, scratch, model, feed, progress=lambda stage: None):
        self.driver = EngineDriver(scratch, model)
        self.driver.send(npz(feed))
        self.workspace = calls.Workspace(scratch, progress=progress)
        self.kept = None

    def upload(self, model, tolerances=None, **checks):
        """The probes of an upload whose control is the first version."""
        control = calls.ControlInput(
            **dict(self._paired(self.driver.first)), kept_outputs=self.kept
        )
        request = self._request(self.driver.upload(model), tolerances, checks)
        return self._probes(request.model_copy(update={"controls": [control]}))

    def edit(self, *steps, tightest=False):
        """The probes of an edit of the first version, maybe under a tolerance that just passes."""
        first = self.driver.first
        request = self._request(first, None, {})
        edit = self.driver.engine.edit(request, EditSpec(steps=steps).steps, first.identities)
        request = edit.gate_request
        if tightest:
            outputs = CHECKS["regression"](CheckContext(request, self.workspace)).details["outputs"]
            tolerances = {
                name: {"atol": max(1e-5, 1.01 * (figures.get("max_abs_error") or 0))}
                for name, figures in outputs.items()
            }
            request.policy = Policy(tolerances=tolerances, checks=AMPLE_TIME)
        return self._probes(request)

    def alone(self):
        return self._probes(self._request(self.driver.first, None, {}))

    def _request(self, version, tolerances, checks):
        policy = Policy(tolerances=tolerances or {}, checks=AMPLE_TIME | checks)
        return calls.GateRequest(
            candidate=self._paired(version), goldens=self.driver.stored, policy=policy
        )

    def _probes(self, request):
        self.context = CheckContext(request, self.workspace)
        assessment = CHECKS["probes"](self.context)
        self.kept = self.context.kept_files.get(1, {}).get("probe-outputs.zip", self.kept)
        return assessment

    def regression(self):
        """Of the version that was probed last."""
        return CHECKS["regression"](self.context)

    def _paired(self, version):
        names = pair_relatives(self.driver.first.identities, version.identities)
        return version.model_copy(update={"golden_names": names})


def details(assessment):
    return ProbeDetails.model_validate(assessment.details)


def kinds(assessment, outcome="fail"):
    return [each.kind for each in details(assessment).findings if each.outcome == outcome]
