"""Reads the frequencies of a model's rotary embedding from its config, with any scaling."""

import math
import operator
from dataclasses import dataclass

from .settings import Settings, unsupported


@dataclass(frozen=True)
class Rotary:
    frequencies: tuple[float, ...]  # in radians for each position, of each pair of a head
    magnitude: float  # of the cosines and sines
    score_scale: float  # what DeepSeek's YaRN multiplies the attention scores by
    context: int = 0  # the positions that YaRN is set up for


def _parameters(settings: Settings) -> Settings:
    """transformers 5 keeps them all in `rope_parameters`. Older configs have some at the top."""
    parameters = settings.section(
        "rope_scaling" if settings.get("rope_scaling") else "rope_parameters"
    )
    if parameters.has("full_attention") or parameters.has("sliding_attention"):
        raise unsupported("rope_parameters differ from layer to layer")
    outer_keys = "rope_theta", "partial_rotary_factor"
    return parameters.with_defaults({key: settings.get(key) for key in outer_keys})


def _original_context(settings: Settings, parameters: Settings) -> int:
    key = "original_max_position_embeddings"
    if settings.has(key):
        return settings.integer(key)
    return parameters.integer(key, settings.integer("max_position_embeddings"))


def _ramp(value: float, start: float, end: float) -> float:
    """0 up to `start`, 1 from `end`, and a straight line between them."""
    if start == end:
        return 1.0 if value > start else 0.0
    return min(max((value - start) / (end - start), 0.0), 1.0)


def _llama3_interpolation(
    parameters: Settings, frequencies: list[float], context: int
) -> list[float]:
    low, high = parameters.number("low_freq_factor"), parameters.number("high_freq_factor")
    return [1 - _ramp(context * frequency / math.tau, low, high) for frequency in frequencies]


def _yarn_interpolation(
    parameters: Settings, width: int, theta: float, context: int
) -> list[float]:
    if theta <= 1:
        raise parameters.invalid("rope_theta", "above 1 for YaRN")

    def pair_that_makes(turns: float) -> float:
        return width * math.log(context / (turns * math.tau)) / (2 * math.log(theta))

    first = pair_that_makes(parameters.number("beta_fast", 32))
    last = pair_that_makes(parameters.number("beta_slow", 1))
    if parameters.with_defaults({"truncate": True}).flag("truncate"):
        first, last = math.floor(first), math.ceil(last)
    return [_ramp(pair, max(first, 0), min(last, width - 1)) for pair in range(width // 2)]


def _yarn_scale(factor: float, strength: float) -> float:
    return 1 + 0.1 * strength * math.log(max(factor, 1))


def read_rotary(settings: Settings, head_size: int, may_be_partial: bool = False) -> Rotary:
    parameters = _parameters(settings)
    if not may_be_partial:
        parameters.choice("partial_rotary_factor", [1])
    width = int(head_size * parameters.number("partial_rotary_factor", 1))
    if width % 2 != 0 or not 2 <= width <= head_size:
        raise unsupported(f"partial_rotary_factor rotates {width} of {head_size} numbers")
    theta = parameters.number("rope_theta", 10000)
    frequencies = [theta ** (-2 * pair / width) for pair in range(width // 2)]
    if divisors := parameters.items("frequency_divisors"):  # from a GGUF file
        if len(divisors) != len(frequencies):
            raise parameters.invalid("frequency_divisors", f"{len(frequencies)} numbers")
        frequencies = list(map(operator.truediv, frequencies, divisors))

    kinds = "default", "linear", "llama3", "yarn"
    kind = parameters.choice(parameters.spelling("rope_type", "type"), kinds)
    if kind == "default":
        return Rotary(tuple(frequencies), magnitude=1.0, score_scale=1.0)

    # Scaling divides the frequencies by a factor. `interpolation` says how fully, for each pair.
    context = _original_context(settings, parameters)
    stretch = settings.integer("max_position_embeddings") / context
    factor = parameters.number("factor", stretch if kind == "yarn" else None)
    score_strength = parameters.number("mscale_all_dim", 0, may_be_zero=True)
    magnitude = 1.0
    if kind == "linear":
        interpolation = [1.0] * len(frequencies)
    elif kind == "llama3":
        interpolation = _llama3_interpolation(parameters, frequencies, context)
    else:
        interpolation = _yarn_interpolation(parameters, width, theta, context)
        strength = parameters.number("mscale", 0, may_be_zero=True)
        magnitude = _yarn_scale(factor, 1)
        if strength and score_strength:
            magnitude = _yarn_scale(factor, strength) / _yarn_scale(factor, score_strength)
        magnitude = parameters.number("attention_factor", magnitude)
    scaled = (
        frequency * (1 - amount + amount / factor)
        for frequency, amount in zip(frequencies, interpolation, strict=True)
    )
    score_scale = _yarn_scale(factor, score_strength) ** 2
    yarn_context = round(factor * context) if kind == "yarn" else 0
    return Rotary(tuple(scaled), magnitude, score_scale, yarn_context)
