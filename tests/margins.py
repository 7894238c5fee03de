"""How far a kernel may be from the float64 reference, on a call that nobody chose by hand.

A drawn call may be badly conditioned: its terms cancel, or two scores nearly tie. So the margin is
measured. The inputs are shaken by about one of the kernel's inner roundings, and the spread of the
results says how much each element can move.
"""

from functools import cached_property

import torch

from .harness import compute_reference, smallest_error
from .packing import layout_names
from .targets import SPECS

FLOAT32_NOISE = 2**-18  # what a long sum in float32 may gather
FLOAT32_ROUNDING = 2**-24
SHAKES = 8
SPREADS = 8  # for one element. The norm of all the errors gets one spread.
STEADY_ELEMENTS = 32  # in fewer, that norm varies too much by chance


def _is_finite_as(dtype, exact):
    return exact.to(dtype).double().isfinite()


class Expected:
    """The reference's results for one call, computed as far as they are needed."""

    def __init__(self, operator, arguments, rounds_inside, has_extremes=False):
        """`rounds_inside` lets the kernel round intermediate values to its input's dtype."""
        self._operator, self._arguments, self._has_extremes = operator, arguments, has_extremes
        spec = SPECS[operator]
        self._reals = {
            t.name: value
            for t in spec.inputs + spec.updates
            if t.name not in layout_names(operator)
            and torch.is_tensor(value := arguments.get(t.name))
            and value.is_floating_point()
        }
        self._rounds_inside, self._noise = rounds_inside, FLOAT32_NOISE
        if rounds_inside and self._reals:
            first = next(iter(self._reals.values()))
            self._noise = max(FLOAT32_NOISE, torch.finfo(first.dtype).eps / 2)
        self.exact = compute_reference(operator, arguments)

    @cached_property
    def _shaken(self):
        generator = torch.Generator().manual_seed(0)

        def shake(tensor):
            noise = torch.randn(tensor.shape, generator=generator).double()
            return noise.mul_(self._noise).add_(1).mul_(tensor.double())

        inputs = ({name: shake(t) for name, t in self._reals.items()} for _ in range(SHAKES))
        return [compute_reference(self._operator, self._arguments | each) for each in inputs]

    @cached_property
    def _in_float32(self):
        """Extreme values overflow and underflow here as they may in a kernel."""
        return compute_reference(self._operator, self._arguments, opaque=self._arguments)

    def _hidden_spread(self, name):
        """The error from terms that cancel inside a kernel, which shaking the inputs misses."""
        if name == "lse":  # the logarithm of a sum near 1
            return FLOAT32_ROUNDING
        if layout_names(self._operator):  # a small weight's code * scale, and its offset
            row_rms = self.exact[name].nan_to_num(0, 0, 0).square().mean(-1, keepdim=True).sqrt()
            return 4 * FLOAT32_ROUNDING * row_rms
        return 0

    def _check_integers(self, name, found):
        wrong = found.long() != self.exact[name].long()
        if wrong.any():  # rounding may have decided a near tie
            for other in [*self._shaken, self._in_float32]:
                wrong &= found.long() != other[name].long()
        assert not wrong.any(), f"{name}: got {found[wrong]}, expected {self.exact[name][wrong]}"

    def _check_reals(self, name, found, ulps):
        dtype, found, exact = found.dtype, found.double(), self.exact[name]

        def rounding_of(value):
            share = torch.finfo(dtype).eps * (0.5 + ulps) + 1e-5
            return (share * value.abs() + smallest_error(dtype, ulps)).nan_to_num(0, 0)

        def is_near(value, margin):
            both_overflow = ~found.isfinite() & ~_is_finite_as(dtype, value.abs() + margin)
            return both_overflow | ((found - value).abs() <= rounding_of(value) + margin)

        if is_near(exact, 0).all():
            return
        moves = torch.stack([shaken[name] - exact for shaken in self._shaken])
        spread = moves.nan_to_num(0, 0, 0).square().mean(0).sqrt() + self._hidden_spread(name)
        references = [exact]
        if self._rounds_inside:
            # An intermediate value that is subnormal in float16 loses more than the shaking shows.
            references.append(self._in_float32[name].double())
        near = torch.stack([is_near(each, SPREADS * spread) for each in references]).any(0)
        if self._has_extremes:
            coarse = self._in_float32[name].double()
            near |= is_near(coarse, SPREADS * spread + 2 * (coarse - exact).abs().nan_to_num(0, 0))
        assert near.all(), f"{name}: got {found[~near][:8]}, expected {exact[~near][:8]}"

        # A small error in every element passes the check above, but not this one.
        if not self._has_extremes:
            error = min((found - each).nan_to_num(0, 0, 0).norm() for each in references)
            scatter = max(1, STEADY_ELEMENTS / max(1, int(spread.count_nonzero()))) ** 0.5
            allowed = rounding_of(exact).norm() + scatter * spread.norm()
            assert error <= allowed, f"{name}: the error's norm is {error:.3g}, over {allowed:.3g}"

    def check(self, found, ulps=0):
        for name, output in found.items():
            if output.is_floating_point():
                self._check_reals(name, output, ulps)
            else:
                self._check_integers(name, output)
