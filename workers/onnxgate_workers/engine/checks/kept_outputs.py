"""A version's outputs on the goldens, which are kept with it so that a baseline runs only once.

The file is a golden pack. Its first case holds only a key, and the rest are the results. Outputs
have their lineage keys as names, so a version and its renamed child share one file.
"""

import hashlib
import json
from collections.abc import Iterator
from itertools import chain

import numpy as np

from onnxgate import __version__
from onnxgate.domain.artifacts import GOLDEN_OUTPUTS
from onnxgate.domain.lineage import Pairing
from onnxgate.domain.policy import CPU_PROVIDER
from onnxgate_workers.engine.calls import ModelInput
from onnxgate_workers.engine.checks.context import CheckContext
from onnxgate_workers.engine.content import Content, Files
from onnxgate_workers.engine.goldens.pack import GoldenCase, read_pack, write_pack
from onnxgate_workers.engine.lazy_model import RunResult
from onnxgate_workers.engine.runtime import runtime_facts

_MAX_KEPT_BYTES = 2**30


def kept_results(context: CheckContext, version: ModelInput) -> Iterator[GoldenCase] | None:
    """None unless they are for these goldens and this runtime."""
    if version.golden_outputs is None:
        return None
    cases = read_pack(Content(version.golden_outputs))
    if next(cases).name != _key(context, version):
        return None
    keys = version.identities.outputs
    return context.as_run(
        GoldenCase("", outputs={name: case.outputs[keys[name]] for name in keys}, rows=case.rows)
        for case in cases
    )


def files_to_keep(context: CheckContext, version: ModelInput, run: RunResult) -> Files:
    """For a run on the golden cases. A pack would split a ragged block, so none is kept."""
    is_whole = not (run.error or context.goldens_error(version))
    if not is_whole or run.is_ragged or run.memory_bytes > _MAX_KEPT_BYTES:
        return {}
    if context.policy.runtime.provider != CPU_PROVIDER:  # the key knows no device or driver
        return {}
    keys = version.identities.outputs
    results = (
        GoldenCase(
            "",
            outputs={keys[name]: value for name, value in result.outputs.items()},
            rows=None if result.rows is None else np.full(result.count, "", object),
        )
        for result in run.results()
    )
    cases = chain([GoldenCase(_key(context, version))], results)
    return {GOLDEN_OUTPUTS: Content.of(write_pack(cases, context.workspace.scratch)).extents}


def _key(context: CheckContext, version: ModelInput) -> str:
    """All that can change the outputs, but for the version's bytes, which never change."""
    goldens, names, runtime = context.request.goldens, version.golden_names, context.policy.runtime
    assert goldens is not None
    assert isinstance(names, Pairing)
    facts = (
        goldens.sha256,
        {golden: version.identities.all_inputs[own] for golden, own in names.inputs.items()},
        runtime_facts(runtime, context.workspace.config),
        runtime.model_dump(),
        np.show_config(mode="dicts")["SIMD Extensions"],  # another CPU's kernels round otherwise
        __version__,
    )
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()
