"""Let a library rewrite a model, and take from its result only the nodes and weights.

Libraries drop metadata, functions and sparse weights, and overwrite the producer. Here they work
on a copy, so all of that stays by construction.
"""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import onnx.inliner
from onnx import GraphProto, ModelProto, NodeProto, TensorProto

from onnxgate.domain.errors import Problem, StepRefused, quoted
from onnxgate.domain.formats.protobuf import PAYLOAD_FIELDS
from onnxgate_workers.engine.graph import OnnxModel
from onnxgate_workers.engine.graph.checker import checker_fault
from onnxgate_workers.engine.graph.initializers import MIN_IR_FOR_UNLISTED_WEIGHTS, unlist_weights
from onnxgate_workers.engine.graph.interface import byte_count
from onnxgate_workers.engine.graph.opsets import DEFAULT_OPSETS, import_domain
from onnxgate_workers.engine.graph.ordering import sort_model
from onnxgate_workers.engine.graph.rewiring import remove_where
from onnxgate_workers.engine.graph.skeleton import MIN_LIFTED_BYTES
from onnxgate_workers.engine.graph.unique_names import number_duplicate_nodes
from onnxgate_workers.engine.graph.value_info import (
    clear_shapes,
    copy_for_inference,
    refresh_types,
)
from onnxgate_workers.engine.graph.walk import (
    DEFAULT_DOMAIN,
    all_nodes,
    all_tensors,
    canonical_domain,
    defined_names,
    graphs_within,
    opsets_of,
)
from onnxgate_workers.engine.graph.weight_storage import (
    drop_unused_bytes,
    move_to_data_file,
    spill_to_scratch,
)
from onnxgate_workers.engine.graph.weights import WeightScanner
from onnxgate_workers.engine.steps.edit import Edit
from onnxgate_workers.engine.steps.support.refusals import (
    LibraryFailure,
    first_failing_node,
    is_about_the_model,
)

#: Rewrites a copy of the model. None means that it found nothing to do.
LibraryPass = Callable[[OnnxModel], ModelProto | None]


def run_library_pass(
    edit: Edit,
    library: str,
    rewrite: LibraryPass,
    *,
    inline_functions: bool = False,
    opset: int | None = None,
) -> bool:
    """Return whether anything changed. `opset` is the standard opset that the result must have."""
    model = edit.model
    if model.proto.training_info:
        raise StepRefused(
            f"The model holds training information, which {library} does not support."
        )
    defaults = [port.name for port in model.signature.optional_inputs]
    if defaults and model.proto.ir_version >= MIN_IR_FOR_UNLISTED_WEIGHTS:
        edit.notes.append(
            f"Left {quoted(defaults)} unchanged, because a caller may override them. "
            "`remove_initializer_inputs` makes them weights."
        )
    with _silenced():
        result = _rewritten(library, rewrite, partial(copy_for_library, model, inline_functions))
    if result is None:
        return False
    _require_nothing_lost(library, model.proto, result, opset)
    was_valid = not _checker_fault(edit)
    interface = [(port.name, port.dtype) for port in model.signature.outputs]

    if inline_functions and model.proto.functions:
        names = quoted(function.name for function in model.proto.functions)
        edit.notes.append(f"Inlined the local function {names}.")
        del model.proto.functions[:]
    _adopt_weights(edit, result)
    _adopt_graph(edit, result)
    if interface != [(port.name, port.dtype) for port in model.signature.outputs]:
        raise LibraryFailure(f"{library} changed an output's type", edit.notes[-1])
    if was_valid and (fault := _checker_fault(edit)):
        raise LibraryFailure(f"{library} made an invalid model", fault)
    return True


def _rewritten(
    library: str, rewrite: LibraryPass, copy: Callable[[], OnnxModel]
) -> ModelProto | None:
    source = copy()
    try:
        return rewrite(source)
    except Exception as error:  # the libraries raise every kind
        if isinstance(error, Problem) or not is_about_the_model(error):
            raise
        node = first_failing_node(copy(), rewrite)
        raise LibraryFailure(f"{library} cannot handle this model", error, node) from None


@contextmanager
def _silenced() -> Iterator[None]:
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)  # advice meant for those who call the library themselves
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(level)


def _checker_fault(edit: Edit) -> str | None:
    return checker_fault(edit.model, lambda: edit.model.save(edit.workspace.scratch))


def copy_for_library(model: OnnxModel, inline_functions: bool) -> OnnxModel:
    """Sparse weights and inputs' defaults appear as plain inputs, which no library touches.

    Recorded shapes are left out, since libraries trust them and they may be stale.
    """
    copy = copy_for_inference(model)
    sort_model(copy)
    if inline_functions and copy.functions:
        copy = onnx.inliner.inline_local_functions(copy, convert_version=True)
    if copy.ir_version < MIN_IR_FOR_UNLISTED_WEIGHTS:
        unlist_weights(copy)
    if DEFAULT_DOMAIN not in opsets_of(copy):  # as in some of scikit-learn's exports
        copy.opset_import.add(domain="", version=DEFAULT_OPSETS[DEFAULT_DOMAIN])
    copy.ir_version = min(copy.ir_version, onnx.IR_VERSION)
    listed = {value.name for value in copy.graph.input}
    remove_where(copy.graph.initializer, lambda tensor: tensor.name in listed)
    clear_shapes(value for graph in graphs_within(copy.graph) for value in graph.value_info)
    return OnnxModel(copy, model.payloads, model.data_files)


def _require_nothing_lost(
    library: str, old: ModelProto, new: ModelProto, opset: int | None
) -> None:
    outputs = [value.name for value in old.graph.output]
    lost = set(outputs) - defined_names(new.graph) - {value.name for value in old.graph.input}
    if lost := lost | (_inner_sparse_weights(old.graph) - _inner_sparse_weights(new.graph)):
        raise LibraryFailure(f"{library} lost a value", quoted(sorted(lost)))
    wanted = opset or opsets_of(old).get(DEFAULT_DOMAIN)
    if wanted and (found := opsets_of(new).get(DEFAULT_DOMAIN, wanted)) != wanted:
        raise StepRefused(f"{library} gave opset {found}, not {wanted}. See `convert_opset`.")


def _inner_sparse_weights(graph: GraphProto) -> set[str]:
    inner = list(graphs_within(graph))[1:]
    return {sparse.values.name for scope in inner for sparse in scope.sparse_initializer}


def _adopt_weights(edit: Edit, result: ModelProto) -> None:
    """Point unchanged weights at the parent's bytes, and move the new ones out of memory."""
    model, scanner = edit.model, WeightScanner(edit.model)
    loaded = [
        tensor
        for _, tensor in all_tensors(result)
        if tensor.data_location != TensorProto.EXTERNAL and byte_count(tensor) >= MIN_LIFTED_BYTES
    ]
    kinds = {(tensor.data_type, byte_count(tensor)) for tensor in loaded}
    stored = {
        (tensor.data_type, scanner.facts(tensor).digest): tensor
        for _, tensor in all_tensors(model.proto)
        if (tensor.data_type, byte_count(tensor)) in kinds and model.payload(tensor)
    }
    for tensor in loaded:
        if original := stored.get((tensor.data_type, scanner.facts(tensor).digest)):
            for field in (*PAYLOAD_FIELDS.values(), "external_data"):
                tensor.ClearField(field)
            tensor.data_location = TensorProto.EXTERNAL
            tensor.external_data.extend(original.external_data)
    spill_to_scratch(model, edit.workspace.scratch, loaded)


def _adopt_graph(edit: Edit, result: ModelProto) -> None:
    model, graph = edit.model.proto, edit.model.proto.graph
    data_files = sorted(edit.model.weight_ranges().keys() & edit.model.data_files.keys())
    if model.ir_version < MIN_IR_FOR_UNLISTED_WEIGHTS:
        edit.notes += unlist_weights(model)
        if result.graph.initializer:
            model.ir_version = MIN_IR_FOR_UNLISTED_WEIGHTS
    _restore_metadata(graph, result.graph)
    listed = {value.name for value in graph.input}
    remove_where(graph.initializer, lambda tensor: tensor.name not in listed)
    graph.initializer.extend(result.graph.initializer)
    del graph.node[:]
    graph.node.extend(result.graph.node)
    number_duplicate_nodes(graph.node)

    new_opsets = opsets_of(result)
    for entry in model.opset_import:
        if not canonical_domain(entry.domain):
            entry.version = new_opsets.get(DEFAULT_DOMAIN, entry.version)
    for domain in sorted({node.domain for node in all_nodes(model)}):
        edit.notes += import_domain(model, domain, new_opsets.get(domain or DEFAULT_DOMAIN))

    defined = defined_names(graph)
    remove_where(graph.value_info, lambda value: value.name not in defined)
    edit.notes += refresh_types(edit.model, defined - listed)
    if data_files:
        move_to_data_file(edit.model, edit.workspace.scratch, data_files[0])
        drop_unused_bytes(edit.model, edit.workspace.scratch)


def _restore_metadata(old: GraphProto, new: GraphProto) -> None:
    """Restore the doc strings and metadata of the nodes and weights that remain."""
    nodes = {(n.op_type, *n.output): n for scope in graphs_within(old) for n in scope.node}
    weights = {t.name: t for scope in graphs_within(old) for t in scope.initializer}
    for scope in graphs_within(new):
        for node in scope.node:
            _copy_metadata(nodes.get((node.op_type, *node.output)), node)
        for tensor in scope.initializer:
            _copy_metadata(weights.get(tensor.name), tensor)


def _copy_metadata(old: NodeProto | TensorProto | None, new: NodeProto | TensorProto) -> None:
    if old is not None and old.doc_string:
        new.doc_string = old.doc_string
    if old is not None and not new.metadata_props:
        new.metadata_props.extend(old.metadata_props)
