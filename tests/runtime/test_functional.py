"""`opyard.functional` gives what the operator writes, with no outputs passed."""

import inspect

import pytest
import torch

import opyard
from opyard import functional

from ..harness import cases_of
from ..packing import packed_for
from ..targets import SPECS, Target


@pytest.mark.needs("rms_norm", "topk_softmax")
def test_known_values():
    y = functional.rms_norm(torch.tensor([[1.0, 7.0]]), torch.tensor([5.0, -10.0]), 0)
    assert y[0].tolist() == pytest.approx([1, -14])
    logits = torch.tensor([[1.0, 3.0, 4.0]]).log()
    weights, ids, _ = functional.topk_softmax(logits, top_k=2, renormalize=True)
    assert (weights[0].tolist(), ids.tolist()) == (pytest.approx([4 / 7, 3 / 7]), [[2, 1]])
    assert (
        functional.topk_softmax(logits, True, top_k=1, topk_indices_dtype=torch.int64)[1].dtype
        == torch.int64
    )


@pytest.mark.parametrize("operator", opyard.operators())
def test_each_function_matches_its_operator(operator):
    if not opyard.slots(operator, "cpu"):
        pytest.skip(f"{operator} has no slot on the CPU in this build")
    spec, function = SPECS[operator], getattr(functional, operator)
    target = Target(operator, "cpu", torch.device("cpu"), opyard.slots(operator, "cpu")[0])
    example = packed_for(target, operator, cases_of(operator).example())
    arguments = {p.name: None for p in spec.positional}
    arguments |= {p.name: example[p.name] for p in spec.parameters if p.name in example}
    outputs = [t for t in spec.outputs if arguments.get(t.name) is not None]
    given = {k: v.clone() if isinstance(v, torch.Tensor) else v for k, v in arguments.items()}
    for t in outputs:
        axes = map(str.strip, reversed(t.shape.split(",")))
        given = dict(zip(axes, reversed(arguments[t.name].shape), strict=False)) | given
        given |= {f"{t.name}_dtype": arguments[t.name].dtype, f"return_{t.name}": True}
    taken = inspect.signature(function).parameters
    found = function(**{name: value for name, value in given.items() if name in taken})
    layout = getattr(opyard, operator)(**arguments)

    ordered = sorted(outputs, key=lambda t: t.optional) or spec.updates
    found = list(found) if isinstance(found, tuple) else [found]
    if spec.returns_layout:
        assert found.pop() == layout
    for tensor, t in zip(found, ordered, strict=True):
        expected = arguments[t.name]
        size = min(tensor.numel(), expected.numel())
        assert size == expected.numel() or t.default_sizes
        assert tensor.dtype == expected.dtype
        same = (each.flatten()[:size].view(torch.uint8) for each in (tensor, expected))
        assert torch.equal(*same), t.name


@pytest.mark.needs("topk_softmax")
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"gating_output": [1.0]}, "its first argument must be a torch tensor, got list"),
        ({"gating_output": torch.ones(8)}, r"gating_output: expected shape \[M, E\], got \[8\]"),
        ({"top_k": -1}, "top_k: expected a size"),
        ({"top_k": 2.0}, "top_k: expected a size"),
        ({"top_k": 9}, "topk_weights: needs 1 <= top_k <= E"),
        ({"topk_indices_dtype": "int64"}, "topk_indices_dtype: expected a torch dtype"),
        ({"topk_indices_dtype": torch.int8}, "topk_indices: its dtype is int8"),
    ],
)
def test_bad_input(changes, message):
    arguments = {"gating_output": torch.ones(3, 8), "renormalize": True, "top_k": 2}
    with pytest.raises(opyard.ArgumentError, match=f"^topk_softmax: {message}"):
        functional.topk_softmax(**arguments | changes)


@pytest.mark.needs("rms_norm", "silu_and_mul", "topk_softmax")
def test_it_can_be_traced():
    def layer(x, weight):
        y = functional.silu_and_mul(functional.rms_norm(x, weight, 1e-6))
        return functional.topk_softmax(y, True, top_k=2)

    compiled = torch.compile(layer, backend="aot_eager", fullgraph=True, dynamic=True)
    for tokens in 3, 5:
        arguments = torch.randn(tokens, 16), torch.randn(16)
        torch.testing.assert_close(compiled(*arguments), layer(*arguments), rtol=0, atol=0)
