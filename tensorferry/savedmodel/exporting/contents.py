"""What goes into a SavedModel: its signatures, and the variables, tables and assets that they use."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from tensorferry.proto.graph_pb2 import FunctionDef
from tensorferry.proto.tensor_pb2 import DT_STRING
from tensorferry.runtime.building.body import Body, Effect, Names, Resource, Traced
from tensorferry.runtime.building.functions import Function
from tensorferry.runtime.building.known import Known
from tensorferry.runtime.building.literals import attribute
from tensorferry.runtime.building.resources import Asset, StoredTable
from tensorferry.runtime.building.tensors import operand, shown
from tensorferry.savedmodel.graph.startup import INIT_SIGNATURE

SIGNATURES = "signatures"
"""The one attribute of the root object that no variable may have."""


class Served(NamedTuple):
    """A signature. Its function takes the inputs, and gives the outputs, in the order of their names."""

    traced: Traced
    inputs: dict[str, Known]
    outputs: dict[str, Known]


class TableFunctions(NamedTuple):
    create: Traced
    initialize: Traced
    """Takes the table's handle, and then the path of its asset if it has one."""
    asset: str | None


class Contents:
    def __init__(self, signatures: Mapping[str, Function]) -> None:
        if not isinstance(signatures, Mapping) or not signatures:
            raise TypeError("`signatures` is a dict of one or more functions, such as {'serving_default': f}")
        self.signatures = {key: _served(key, signatures[key]) for key in sorted(signatures)}
        self.variables: dict[Resource, str] = {}
        """The name of each. Two that share one, as in two copies of a model, are told apart by a number."""
        self.tables: dict[StoredTable, TableFunctions] = {}
        self.assets: dict[str, bytes] = {}
        self._asset_names = Names()
        self._saved_assets: dict[tuple[str, bytes], str] = {}
        for key, served in self.signatures.items():
            for each in served.traced.captured:
                if not isinstance(each, Resource):
                    raise ValueError(
                        f"The signature {key!r} uses a tensor of the function around it; pass it as an input"
                    )
                if isinstance(each, StoredTable):
                    self.tables[each] = self.tables.get(each) or self._table_functions(each)
                else:
                    self.variables[each] = each.name
        self._number_repeats()

    def _number_repeats(self) -> None:
        names, seen = Names([SIGNATURES, *self.variables.values()]), {SIGNATURES}
        for variable, name in self.variables.items():
            self.variables[variable] = names.new(name) if name in seen else name
            seen.add(name)

    @property
    def library(self) -> list[FunctionDef]:
        traces = [each.traced for each in self.signatures.values()]
        traces += [traced for each in self.tables.values() for traced in (each.create, each.initialize)]
        functions = {name: function for traced in traces for name, function in traced.library.items()}
        return [functions[name] for name in sorted(functions)]

    def _table_functions(self, table: StoredTable) -> TableFunctions:
        creator, filler, source = Body("create_table"), Body("initialize_table"), table.source
        handle = creator.add(
            table.handle.op, [], table.handle.attr, {"table_handle:0": Known(table.known.code, ())}
        )
        inputs: list[Any] = [filler.argument(Known(table.known.code, ()))]
        asset = self._add_asset(source) if isinstance(source, Asset) else None
        if isinstance(source, Asset):
            inputs.append(filler.argument(Known(DT_STRING, ())))
            filler.add("InitializeTableFromTextFileV2", inputs, source.attributes, {}, Effect.WRITES)
        else:
            types = {"Tin": table.handle.attr["key_dtype"], "Tout": attribute("type", table.held.code)}
            filler.add("LookupTableImportV2", [*inputs, *source], types, {}, Effect.WRITES)
        filler.label += table.name  # Two tables may be filled alike, but each needs a function of its own.
        return TableFunctions(creator.finish(handle), filler.finish([]), asset)

    def _add_asset(self, asset: Asset) -> str:
        """Returns its file name. Names that differ only in case would be one file on some disks."""
        key = asset.name, asset.content
        if key not in self._saved_assets:
            suffix = self._asset_names.new(asset.name.lower())[len(asset.name.lower()) :]
            self._saved_assets[key] = asset.name + suffix
            self.assets[asset.name + suffix] = asset.content
        return self._saved_assets[key]


def _served(key: str, function: Function) -> Served:
    if not isinstance(key, str) or not key or key == INIT_SIGNATURE:
        raise ValueError(f"{key!r} cannot name a signature; use a string such as 'serving_default'")
    if not isinstance(function, Function):
        raise TypeError(
            f"The signature {key!r} must come from `tensorferry.runtime.function`; got {function!r}"
        )
    inputs = dict(sorted(function._inputs.items()))
    _refuse_alike_names(key, inputs)
    with Body(key).tracing() as body:
        outputs = _named(
            key, function(**{name: shown(body.argument(known)) for name, known in inputs.items()})
        )
    # The object graph describes each function once, so signatures with other names need other functions.
    body.label = repr([key, *inputs, *outputs])
    traced = body.finish(list(outputs.values()))
    return Served(traced, inputs, dict(zip(outputs, traced.results, strict=True)))


def _refuse_alike_names(key: str, inputs: Mapping[str, Known]) -> None:
    """TensorFlow turns the names of inputs into Python's keywords."""
    if len({re.sub(r"\W", "_", name) for name in inputs} - {""}) < len(inputs):
        raise ValueError(f"The inputs of {key!r} must differ in more than punctuation; got {list(inputs)}")


def _named(key: str, returned: Any) -> dict[str, Any]:
    if hasattr(returned, "_asdict"):
        returned = returned._asdict()
    if not isinstance(returned, dict):
        items = returned if isinstance(returned, list | tuple) else [returned]
        returned = {f"output_{index}": each for index, each in enumerate(items)}
    if not returned or any(
        not isinstance(name, str) or each is None or isinstance(each, dict | list | tuple)
        for name, each in returned.items()
    ):
        raise TypeError(f"The signature {key!r} must return a tensor, or a flat dict or tuple of one or more")
    return {name: operand(returned[name]) for name in sorted(returned)}
