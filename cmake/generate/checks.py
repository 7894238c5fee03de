"""An operator's checks, as C++ statements."""

import ast

from .arguments import Parameter, Tensor
from .documents import ConfigureError, identifier, within
from .expressions import DTYPE_NAMES, Scope, axes_of, expression, is_leading, names_in, parse
from .operators import Operator
from .text import c_string


def condition(owner: str, rule: str, scope: Scope, message: str = "") -> str:
    test = expression(rule)
    code = scope.cpp(test)
    shown = ", ".join(
        f"{{{c_string(ast.unparse(number))}, double({scope.cpp(number)})}}"
        for number in scope.numbers_in(test)
    )
    demand = c_string(message or f"needs {rule}")
    return f'if (!{code}) check::broken_rule("{owner}", {demand}, {{{shown}}});'


def _if_present(tensor: Tensor, code: list[str]) -> list[str]:
    if not (tensor.optional and code):
        return code
    return [f"if (op.{tensor.name}.present) {{", *(f"  {line}" for line in code), "}"]


class Checks:
    """Walks the attributes and then the tensors. A size is bound where it first appears.

    `inputs` checks all but the outputs, and `outputs` the rest. `inference` gives the output its
    shape. `resize` turns a checked call into the same call on a batch of `size`.
    """

    def __init__(self, operator: Operator) -> None:
        self.scope = Scope(operator)
        self._batch = operator.batch
        self._follows_batch = {operator.batch}
        self._leading = ""  # the tensor that bound `...`, and how many axes follow it there
        self._resize: list[str] = []  # for the argument that is being checked
        self.resize: list[str] = []
        self.inputs: list[str] = []
        with within(f"ops/{operator.name}/op.yaml"):
            for attribute in operator.attributes:
                if attribute.type == "int":
                    name = attribute.name
                    self.inputs.append(f'check::integer_range("{name}", op.{name});')
            for attribute in operator.attributes:
                self.inputs += self._rules(attribute)
            for tensor in operator.inputs + operator.updates:
                self.inputs += self._tensor(tensor)
            self.inference = [self._inference(t) for t in operator.outputs if t.shape_query]
            self.outputs = [line for t in operator.outputs for line in self._tensor(t)]
            if operator.batch:
                if operator.batch not in self.sizes:
                    raise ConfigureError(f"batch: {operator.batch!r} is not a size")
                self.resize.insert(0, f"op.{operator.batch} = size;")

    @property
    def sizes(self) -> list[str]:
        return self.scope.sizes

    def _bind(self, name: str, value: str) -> str:
        if name in self.scope:
            raise ConfigureError(f"{name!r} already has a meaning")
        self.sizes.append(identifier(name))
        return f"op.{name} = {value};"

    def _depends_on_batch(self, node: ast.expr) -> bool:
        return not self._follows_batch.isdisjoint(names_in(node))

    def _rules(self, parameter: Parameter) -> list[str]:
        with within(parameter.name):
            return [self._rule(parameter, rule) for rule in parameter.rules]

    def _rule(self, owner: Parameter, rule: str) -> str:
        match parse(rule):
            case ast.Assign([ast.Name(name)], value):
                definition = self._bind(name, self.scope.cpp(value))
                if self._depends_on_batch(value):
                    self._follows_batch.add(name)
                    self._resize.append(definition)
                return definition
            case ast.Expr():
                return condition(owner.name, rule, self.scope, owner.messages.get(rule, ""))
        raise ConfigureError(f"{rule!r} is neither a condition nor a definition")

    def _inference(self, output: Tensor) -> str:
        sizes = ", ".join(map(self.scope.cpp, axes_of(output.shape)))
        return f"check::set_shape(op.{output.name}, {{{sizes}}});"

    def _shape(self, tensor: Tensor) -> list[str]:
        field, axes = f"op.{tensor.name}", axes_of(tensor.shape)
        subject = f'"{tensor.name}", {field}, {c_string(f"[{tensor.shape}]")}'
        leading = axes.pop(0) if axes and is_leading(axes[0]) else None
        most = "Tensor::kMaxRank" if leading else len(axes)
        code = [f"check::rank({subject}, {len(axes)}, {most});"]
        for position, axis in enumerate(axes, -len(axes)):
            size = f"{field}.shape[{field}.rank - {-position}]"
            if isinstance(axis, ast.Name) and axis.id not in self.scope:
                code.append(self._bind(axis.id, size))
            if self._depends_on_batch(axis):
                self._resize.append(f"{size} = {self.scope.cpp(axis)};")
        sizes = "{" + ", ".join(map(self.scope.cpp, axes)) + "}"
        if not leading:
            return [*code, f"check::shape({subject}, {sizes});"]
        if isinstance(leading, ast.Starred):
            count = self.scope.cpp(leading.value)
            if self._depends_on_batch(leading):
                self._resize.append(f"check::set_leading({field}, {len(axes)}, {count});")
            return [*code, f"check::shape_of_count({subject}, {count}, {sizes});"]
        if not self._leading:
            self._leading = f"{field}, {len(axes)}"
            code.append(self._bind("rows", f"{field}.count({field}.rank - {len(axes)})"))
        if self._batch == "rows":
            self._resize.append(f"check::set_leading({field}, {len(axes)}, op.rows);")
        return [*code, f"check::shape_like({subject}, {self._leading}, {sizes});"]

    def _tensor(self, tensor: Tensor) -> list[str]:
        subject = f'"{tensor.name}", op.{tensor.name}'
        dtypes = [DTYPE_NAMES[name] for name in tensor.dtypes]
        if tensor.like:
            dtypes.insert(0, f"op.{tensor.like}.dtype")
        allowed = "{" + ", ".join(dtypes) + "}"
        if not tensor.dtypes:
            allowed += f', "{tensor.like}"'
        self._resize = []
        with within(tensor.name):
            shape = self._shape(tensor)
        alignment = tensor.alignment or f"op.{tensor.name}.item_size()"
        code = [
            f"check::dtype({subject}, {allowed});",
            *shape,
            *self._rules(tensor),
        ]
        if not tensor.strided:
            code.append(f"check::contiguous({subject});")
        elif not tensor.any_strides:
            code.append(f"check::contiguous_rows({subject});")
        code.append(f"check::aligned({subject}, {alignment});")
        if tensor.strided and tensor.alignment:
            code.append(f"check::aligned_strides({subject}, {alignment});")
        self.resize += _if_present(tensor, self._resize)
        return _if_present(tensor, code)
