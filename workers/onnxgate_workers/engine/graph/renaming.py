"""Rename values everywhere that they are used, with scopes respected."""

from collections.abc import Mapping, MutableSequence

from onnx import GraphProto, ModelProto, TensorProto, ValueInfoProto

from onnxgate_workers.engine.graph.unique_names import fresh_name
from onnxgate_workers.engine.graph.walk import all_names, defined_names, graphs_within, subgraphs


def rename_values(model: ModelProto, names: Mapping[str, str]) -> dict[str, str]:
    """Rename values of the main graph, all at once. Return the other values that were renamed.

    A value that already has a new name gets a numbered name, in whichever scope it is: in a
    subgraph it would capture the renamed value's consumers, and break single assignment.
    """
    wanted = set(names.values())
    graphs = [model.graph, *(training.algorithm for training in model.training_info)]
    taken = wanted.union(*map(all_names, graphs))
    displaced: dict[str, str] = {}

    def numbered(name: str) -> str:
        return displaced.get(name) or displaced.setdefault(name, fresh_name(name, taken))

    def rename_scope(graph: GraphProto, outer: Mapping[str, str], *, top: bool) -> None:
        own = defined_names(graph)
        # A subgraph's own definition hides the outer value of that name.
        mapping = {old: new for old, new in outer.items() if top or old not in own}
        mapping |= {name: numbered(name) for name in sorted(own & wanted) if name not in mapping}
        _drop_stale_value_info(graph, wanted - mapping.keys())
        _substitute(graph, mapping)
        for node in graph.node:
            for subgraph in subgraphs(node):
                rename_scope(subgraph, mapping, top=False)
        if graph is graphs[0]:
            _rename_in_training(model, mapping)

    rename_scope(graphs[0], names, top=True)
    return displaced


def separate_scopes(graph: GraphProto) -> None:
    """Number the subgraphs' values that share a name with another, so that names are unique."""
    taken = all_names(graph)
    seen: set[str] = set()

    def rename_scope(scope: GraphProto, outer: Mapping[str, str]) -> None:
        own = defined_names(scope)
        mapping = {**outer, **{name: fresh_name(name, taken) for name in sorted(own & seen)}}
        seen.update(own)
        _substitute(scope, mapping)
        for node in scope.node:
            for subgraph in subgraphs(node):
                rename_scope(subgraph, mapping)

    rename_scope(graph, {})


def _rename_in_training(model: ModelProto, mapping: Mapping[str, str]) -> None:
    """A training algorithm continues the main graph, and shares its names."""
    for training in model.training_info:
        for graph in graphs_within(training.algorithm):
            _substitute(graph, mapping)
        for binding in (*training.initialization_binding, *training.update_binding):
            binding.key = mapping.get(binding.key, binding.key)
        for binding in training.update_binding:
            binding.value = mapping.get(binding.value, binding.value)


def _drop_stale_value_info(graph: GraphProto, names: set[str]) -> None:
    """A leftover type for a value that no longer exists must not attach to a renamed one."""
    for index in reversed(range(len(graph.value_info))):
        if graph.value_info[index].name in names:
            del graph.value_info[index]


def _substitute(graph: GraphProto, mapping: Mapping[str, str]) -> None:
    values: list[ValueInfoProto | TensorProto] = [*graph.input, *graph.output, *graph.value_info]
    values += [*graph.initializer, *(sparse.values for sparse in graph.sparse_initializer)]
    for named in values:
        if named.name in mapping:
            named.name = mapping[named.name]
    for node in graph.node:
        _substitute_each(node.input, mapping)
        _substitute_each(node.output, mapping)
        for configuration in node.device_configurations:
            for spec in configuration.sharding_spec:
                spec.tensor_name = mapping.get(spec.tensor_name, spec.tensor_name)
    for annotation in graph.quantization_annotation:
        annotation.tensor_name = mapping.get(annotation.tensor_name, annotation.tensor_name)
        for parameter in annotation.quant_parameter_tensor_names:
            parameter.value = mapping.get(parameter.value, parameter.value)


def _substitute_each(names: MutableSequence[str], mapping: Mapping[str, str]) -> None:
    for index, name in enumerate(names):
        if name in mapping:
            names[index] = mapping[name]
