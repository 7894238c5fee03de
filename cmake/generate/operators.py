"""What an op.yaml says."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from .arguments import DTYPES, Attribute, Parameter, Tensor, read_attribute, read_tensor
from .documents import ConfigureError, fields, identifier, load, within


@dataclass(frozen=True)
class Delegation:
    """How an operator runs on the kernels of another one."""

    operator: str
    fields: dict[
        str, Any
    ]  # the other's arguments and sizes that have no field of the same name here


@dataclass(frozen=True)
class Operator:
    name: str
    summary: str
    meaning: str
    needs: list[str]
    kernel_name: str  # of the C++ constant that each platform defines
    inputs: list[Tensor]
    updates: list[Tensor]
    attributes: list[Attribute]
    outputs: list[Tensor]
    all_positional: bool
    batch: str
    format: str
    returns_layout: dict[str, Any]
    runs_as: Delegation | None

    @property
    def tensors(self) -> list[Tensor]:
        return self.inputs + self.updates + self.outputs

    @property
    def written(self) -> list[Tensor]:
        return self.updates + self.outputs

    @property
    def positional(self) -> list[Parameter]:
        first: list[Parameter]
        if self.all_positional:
            first = [*self.inputs, *self.updates, *self.attributes, *self.outputs]
        else:
            first = [t for t in self.tensors if t.positional or not t.optional]
        return [p for p in first if p.since == 1]

    @property
    def keywords(self) -> list[Parameter]:
        """In the order of their revisions, so that a later one moves none of the others."""
        declared: list[Parameter] = [*self.inputs, *self.updates, *self.attributes, *self.outputs]
        positional = self.positional
        return sorted((p for p in declared if p not in positional), key=lambda p: p.since)

    @property
    def parameters(self) -> list[Parameter]:
        return self.positional + self.keywords

    @property
    def revision(self) -> int:
        return max(p.since for p in self.parameters)

    @property
    def struct(self) -> str:
        return "".join(word.capitalize() for word in self.name.split("_"))

    @property
    def has_shape_query(self) -> bool:
        return any(output.shape_query for output in self.outputs)


def _check(operator: Operator) -> None:
    if not operator.written:
        raise ConfigureError("an operator needs an output, or a tensor that it updates")
    if operator.outputs and not operator.inputs:
        raise ConfigureError("an operator with an output needs an input")
    if operator.tensors[0].optional:
        raise ConfigureError("an operator's first tensor cannot be optional")
    names = [t.name for t in operator.tensors] + [a.name for a in operator.attributes]
    if len(set(names)) < len(names):
        raise ConfigureError("two arguments share a name")
    revisions = {parameter.since for parameter in operator.parameters}
    if len(revisions) != operator.revision:
        raise ConfigureError("since: the revisions must count from 1, with none left out")
    inputs = [tensor.name for tensor in operator.inputs]
    required: list[str] = []
    for tensor in operator.tensors:
        with within(tensor.name):
            if tensor.like not in ("", *required):
                raise ConfigureError(f"dtype must be one of {', '.join([*DTYPES, *required])}")
            if any(name not in inputs for name in tensor.in_place_of):
                raise ConfigureError("in_place_of must name inputs")
            if tensor.shape_query and operator.outputs != [tensor]:
                raise ConfigureError("only a sole output can have a shape query")
        if not tensor.optional:
            required.append(tensor.name)


def _load(path: Path) -> Operator:
    found = load(
        path,
        summary=str,
        meaning=str,
        needs=[],
        kernel_name=path.parent.name,
        inputs={},
        updates={},
        attributes={},
        outputs={},
        all_positional=False,
        batch="",
        format="",
        returns_layout={},
        runs_as={},
    )
    for key, role in ("inputs", "input"), ("updates", "update"), ("outputs", "output"):
        found[key] = [read_tensor(role, *item) for item in found[key].items()]
    found["attributes"] = [read_attribute(*item) for item in found["attributes"].items()]
    identifier(found["kernel_name"])
    delegation = found.pop("runs_as")
    operator = Operator(identifier(path.parent.name), runs_as=None, **found)
    _check(operator)
    if not delegation:
        return operator
    with within("runs_as"):
        runs_as = Delegation(**fields(delegation, operator=str, fields={}))
    return replace(operator, runs_as=runs_as, needs=[*operator.needs, runs_as.operator])


def load_operators(root: Path) -> dict[str, Operator]:
    operators = {}
    paths = {path.parent.name: path for path in sorted(root.glob("ops/*/op.yaml"))}
    for name, path in paths.items():
        with within(path):
            operators[name] = _load(path)
            if unknown := set(map(identifier, operators[name].needs)) - paths.keys():
                raise ConfigureError(f"needs {min(unknown)!r}, which is not an operator")
    return operators
