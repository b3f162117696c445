"""Run a model in onnxruntime, as a server would: by path, with the default optimizations."""

import ctypes
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import onnxruntime
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from onnxgate.domain.errors import Invalid, Unavailable, quoted
from onnxgate.domain.policy import CPU_PROVIDER, Runtime
from onnxgate.domain.signature import Port, Signature
from onnxgate_workers.engine.calls import WorkerConfig
from onnxgate_workers.engine.content import Content
from onnxgate_workers.engine.graph import OnnxModel
from onnxgate_workers.engine.graph.interface import numpy_dtype
from onnxgate_workers.engine.graph.walk import all_nodes, all_tensors
from onnxgate_workers.engine.values import Array, Value, Values, normalized

SEED = 0
_RANDOM_OPERATORS = frozenset(
    {"Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform"}
    | {"RandomUniformLike"}
)
_REMOTE_PROVIDER = "AzureExecutionProvider"
_NVIDIA_PROVIDERS = ("CUDAExecutionProvider", "TensorrtExecutionProvider")
_OUT_OF_MEMORY = ("bad_alloc", "Failed to allocate memory")
_MESSAGE_BOILERPLATE = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ : |Load model from \S+ failed: ?"
    r"|/onnxruntime_src/\S+ (?:[\w:<>&*, ]+\([^)]*\)(?: const)? )?"
)


class Unrunnable(Invalid):
    """onnxruntime cannot load the model, or cannot run it on some input."""

    def __init__(self, detail: str) -> None:
        super().__init__("model_unrunnable", detail)


class TimedOut(Unrunnable):
    """A run was ended, because it took too long."""


def random_operators(model: ModelProto) -> list[str]:
    found = {
        node.op_type
        for node in all_nodes(model)
        if node.op_type in _RANDOM_OPERATORS
        or (node.op_type == "Dropout" and _may_be_training(model, node))
    }
    return sorted(found)


def _may_be_training(model: ModelProto, dropout: NodeProto) -> bool:
    if len(dropout.input) < 3 or not (mode := dropout.input[2]):
        return False
    tensor = dict(all_tensors(model)).get(mode)
    if tensor is None or any(each.name == mode for each in model.graph.input):
        return True
    stored = tensor.raw_data or tensor.int32_data
    return not stored or any(stored)


def available_providers() -> list[str]:
    return [name for name in onnxruntime.get_available_providers() if name != _REMOTE_PROVIDER]


def runtime_facts(runtime: Runtime, config: WorkerConfig) -> dict[str, Any]:
    """What a report records about where it was made. Raises if this worker cannot comply."""
    providers = available_providers()
    if runtime.provider not in providers:
        raise Unavailable(
            "provider_missing",
            f"The policy asks for `{runtime.provider}`, and this worker has {quoted(providers)}.",
        )
    libraries = _libraries(runtime, config)
    return {
        "onnxruntime": onnxruntime.__version__,
        "provider": runtime.provider,
        "threads": config.threads,
        "custom_op_libraries": {path.name: Content.of(path).sha256() for path in libraries},
    }


class Runner:
    """One model in onnxruntime. One with random operators gets a new, seeded session per run."""

    def __init__(
        self,
        model: OnnxModel,
        path: Path,
        runtime: Runtime,
        config: WorkerConfig,
        *,
        optimize: bool = True,
    ) -> None:
        self._optimize = optimize
        self._path = path
        self._runtime = runtime
        self._config = config
        self.is_random = bool(random_operators(model.proto))
        self._declared = model.signature
        self._outputs = {port.name: numpy_dtype(port.dtype) for port in model.signature.outputs}
        self._session = self._load()
        self._used = False

    @property
    def signature(self) -> Signature:
        """The signature after onnxruntime's own shape inference, which follows its optimizer."""
        session, declared = self._session, self._declared
        shapes = {output.name: output.shape for output in session.get_outputs()}
        overridable = {each.name for each in session.get_overridable_initializers()}
        return Signature(
            inputs=declared.inputs,
            optional_inputs=[port for port in declared.optional_inputs if port.name in overridable],
            outputs=[_with_shape(port, shapes[port.name]) for port in declared.outputs],
        )

    @property
    def cpu_nodes(self) -> list[str] | None:
        """The nodes that another provider left to the CPU. None if onnxruntime does not say."""
        if self._runtime.provider == CPU_PROVIDER:
            return []
        if not hasattr(self._session, "get_provider_graph_assignment_info"):
            return None
        return [
            f"{node.name} ({node.op_type})" if node.name else node.op_type
            for part in self._session.get_provider_graph_assignment_info()
            if part.ep_name == CPU_PROVIDER
            for node in part.get_nodes()
        ]

    @property
    def threads(self) -> int:
        return self._config.threads

    @property
    def may_overlap(self) -> bool:
        """Whether two threads may run it at once, and gain by that."""
        is_plain = self._runtime.provider == CPU_PROVIDER and not self._runtime.custom_op_libraries
        return is_plain and self.threads > 1 and not self.is_random

    def on_one_thread(self) -> Self:
        """Another session of the same model."""
        other = copy(self)
        other._config = self._config.model_copy(update={"threads": 1})
        other._session = other._load()
        return other

    def run(self, feed: Values) -> Values:
        if self.is_random and self._used:
            self._session = self._load()
        return self.run_again(feed)

    def run_again(self, feed: Values, seconds: float | None = None) -> Values:
        """Run in the current session, without resetting the random seed."""
        with _time_limit(seconds) as options:
            results = self.run_raw(feed, options)
        with _translating_errors():
            return {name: normalized(value) for name, value in results.items()}

    def run_raw(
        self, feed: Values, options: onnxruntime.RunOptions | None = None
    ) -> dict[str, Any]:
        """As `run_again`, with the outputs as onnxruntime gives them."""
        self._used = True
        results: dict[str, Any] = {}
        with _translating_errors():
            if names := self._names_for_ort_values:
                wrapped = {name: _ort_value(name, value) for name, value in feed.items()}
                values = self._session.run_with_ort_values(names, wrapped, options)
                results |= dict(zip(names, map(_from_ort_value, values), strict=True))
            if names := [name for name in self._outputs if name not in results]:
                plain = {name: _feedable(name, value) for name, value in feed.items()}
                results |= dict(zip(names, self._session.run(names, plain, options), strict=True))
            return {name: results[name] for name in self._outputs}

    @cached_property
    def _names_for_ort_values(self) -> list[str]:
        """Every tensor output if one needs OrtValues, which in turn cannot carry containers."""
        tensors = [name for name, dtype in self._outputs.items() if dtype is not None]
        return tensors if any(map(_needs_ort_value, self._outputs.values())) else []

    def _load(self) -> onnxruntime.InferenceSession:
        try:
            return _new_session(self._path, self._runtime, self._config, optimize=self._optimize)
        except Unrunnable:
            _require_working_provider(self._runtime, self._config)
            raise


def _new_session(
    model: Path | bytes, runtime: Runtime, config: WorkerConfig, *, optimize: bool = True
) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = config.threads
    options.log_severity_level = 4
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    # Spinning changes no result, and would take the cores from hashing and other jobs.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    provider = runtime.provider
    if provider != CPU_PROVIDER:
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    if provider in _NVIDIA_PROVIDERS:
        _load_nvidia_libraries()
    onnxruntime.set_seed(SEED)
    with _translating_errors():
        for library in _libraries(runtime, config):
            options.register_custom_ops_library(str(library))
        session = onnxruntime.InferenceSession(
            model,
            options,
            providers=[(provider, dict(runtime.provider_options))],
            enable_fallback=0,
            read_config_from_model=0,
        )
    if session.get_providers()[0] != provider or provider == _REMOTE_PROVIDER:
        raise _not_started(provider, "The worker's log has onnxruntime's reason.")
    return session


def _require_working_provider(runtime: Runtime, config: WorkerConfig) -> None:
    """If not even a model that does nothing loads, the worker or the policy is at fault."""
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "trivial", [x], [y])
    trivial = helper.make_model(graph, ir_version=7, opset_imports=[helper.make_opsetid("", 13)])
    try:
        _new_session(trivial.SerializeToString(), runtime, config)
    except Unrunnable as error:
        raise _not_started(runtime.provider, error.detail) from None


def _not_started(provider: str, cause: str) -> Unavailable:
    return Unavailable(
        "provider_missing",
        f"`{provider}` did not start on this worker. Check its driver and libraries, and the "
        f"policy's `runtime`. {cause}",
    )


@cache
def _load_nvidia_libraries() -> None:
    """Those that pip installed are not on the system's search path."""
    if hasattr(onnxruntime, "preload_dlls"):  # since 1.21
        onnxruntime.preload_dlls()


def _with_shape(declared: Port, shape: list[Any]) -> Port:
    """onnxruntime reports an unknown rank as it does a scalar."""
    is_known = bool(shape) or declared.shape == []
    return declared.model_copy(update={"shape": shape if is_known else None})


def _libraries(runtime: Runtime, config: WorkerConfig) -> list[Path]:
    folder = config.custom_op_dir
    names = runtime.custom_op_libraries
    if missing := [name for name in names if not (folder and (folder / name).is_file())]:
        raise Unavailable(
            "library_missing",
            f"The policy asks for the custom-operator library {quoted(missing)}, which is not in "
            "this worker's ONNXGATE_CUSTOM_OP_DIR.",
        )
    return [folder / name for name in names] if folder else []


@contextmanager
def _time_limit(seconds: float | None) -> Iterator[onnxruntime.RunOptions | None]:
    """Options that end a run after so long. onnxruntime looks at them between nodes."""
    if seconds is None:
        yield None
        return
    options = onnxruntime.RunOptions()
    options.log_severity_level = 4
    timer = threading.Timer(seconds, setattr, (options, "terminate", True))
    timer.start()
    try:
        yield options
    except Unrunnable:
        if options.terminate:
            raise TimedOut(f"It did not end within {seconds:g} seconds.") from None
        raise
    finally:
        timer.cancel()


@contextmanager
def _translating_errors() -> Iterator[None]:
    try:
        yield
    except (MemoryError, Unavailable):
        raise
    except Exception as error:  # onnxruntime's exceptions have no common base
        message = " ".join(_MESSAGE_BOILERPLATE.sub("", str(error)).split())
        if any(sign in message for sign in _OUT_OF_MEMORY):
            raise MemoryError(message) from None
        raise Unrunnable(message) from None


def _needs_ort_value(dtype: np.dtype[Any] | None) -> bool:
    """bfloat16, float8 and the packed types, which plain `session.run` cannot carry."""
    return dtype is not None and dtype.type.__module__ != "numpy"


def _feedable(name: str, value: Value) -> Any:
    if isinstance(value, np.ndarray) and _needs_ort_value(value.dtype):
        return _ort_value(name, value)
    if isinstance(value, dict):
        return {key: np.asarray(item).item() for key, item in value.items()}
    return value


def _ort_value(name: str, array: Value) -> onnxruntime.OrtValue:
    if not isinstance(array, np.ndarray) or array.dtype == object:
        raise TypeError(
            f"onnxruntime's Python interface cannot return bfloat16, float8 or packed outputs "
            f"while `{name}` is text or no tensor. Cast those outputs to float32 in the model."
        )
    tensor = numpy_helper.from_array(array)
    value = onnxruntime.OrtValue.ortvalue_from_shape_and_type(list(array.shape), tensor.data_type)
    raw = tensor.raw_data
    ctypes.memmove(value.data_ptr(), raw, min(len(raw), value.tensor_size_in_bytes()))
    return value


def _from_ort_value(value: onnxruntime.OrtValue) -> Array:
    element_type = value.element_type()
    if not _needs_ort_value(np.dtype(helper.tensor_dtype_to_np_dtype(element_type))):
        return np.array(value.numpy())
    raw = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    return numpy_helper.to_array(
        TensorProto(data_type=element_type, dims=value.shape(), raw_data=raw)
    )
