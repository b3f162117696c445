"""Run one version on probes, which may crash it or never end."""

from collections.abc import Mapping

from onnxgate.domain.errors import Reason
from onnxgate_workers.engine.calls import PROBING, Workspace
from onnxgate_workers.engine.goldens.pack import GoldenCase
from onnxgate_workers.engine.lazy_model import LazyModel
from onnxgate_workers.engine.probes.conditions import traced
from onnxgate_workers.engine.runtime import Runner, Unrunnable, random_operators
from onnxgate_workers.engine.values import Values

#: Each probe that ends the sandbox makes the whole gate run again.
_MAX_CRASHES = 2


class OutOfBudget(Exception):
    """No more probes can run."""


class Session:
    """Loaded on first use and released after, so that two models are never in memory at once."""

    def __init__(
        self,
        version: LazyModel,
        label: str,
        workspace: Workspace,
        fatal: Mapping[str, Reason],
        *,
        trace_branches: bool = False,
    ) -> None:
        self.version = version
        self.label = label
        self.is_random = bool(random_operators(version.model.proto))
        self._workspace = workspace
        self._fatal = fatal
        self._trace = trace_branches
        self._runner: Runner | None = None

    def run(self, feed: Values, seconds: float | None = None) -> Values:
        prefix = f"{PROBING} {self.label}, input "
        stage = prefix + GoldenCase("", feed).inputs_digest().hex()[:8]
        if reason := self._fatal.get(stage):
            crashes = [each for each in self._fatal if each.startswith(prefix)]
            if reason.code != "model_crashed" or stage in crashes[_MAX_CRASHES - 1 :]:
                raise OutOfBudget
            raise Unrunnable(reason.detail)
        self._workspace.progress(stage)
        self._runner = self._runner or self._load()
        return self._runner.run_again(feed, seconds)

    def release(self) -> None:
        """The next run also starts from the same random state as the first."""
        self._runner = None

    def _load(self) -> Runner:
        if self._trace and (model := traced(self.version.model)):
            try:
                return self.version.runner_of(model)
            except Unrunnable:
                self._trace = False
        return self.version.runner()
