"""What a family's file says about a model. Each class reads the settings that families share."""

from collections.abc import Container
from dataclasses import dataclass
from typing import Any, Literal

from .rotary import Rotary, read_rotary
from .settings import Settings, unsupported

LARGEST_VOCABULARY = 2**24  # the most that `sample` takes
# From transformers' names to ours. A dense MLP calls the operator `<name>_and_mul`.
ACTIVATIONS = {
    "silu": "silu",
    "swish": "silu",
    "gelu": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
}


def checked_width(name: str, width: int, multiple: int, largest: int) -> int:
    """A size within the limits of the attention operators."""
    if width % multiple != 0 or not 0 < width <= largest:
        raise unsupported(f"{name} is {width}, and not a multiple of {multiple} up to {largest}")
    return width


@dataclass(frozen=True)
class AttentionSpec:
    heads: int
    kv_heads: int
    head_size: int
    rotary: Rotary
    qkv_bias: bool = False
    output_bias: bool = False
    qk_norm: Literal["each head", "all heads"] | None = None
    clip: float | None = None  # of the queries, keys and values
    scale: float | None = None  # of the scores, if it is not the usual one
    window: int = 0  # in tokens, including the query's own; 0 means no window
    layers_without_window: Container[int] = ()
    sinks: bool = False

    @classmethod
    def read(cls, settings: Settings, partial_rotary: bool = False, **more: Any) -> "AttentionSpec":
        heads = settings.integer("num_attention_heads")
        kv_heads = settings.integer("num_key_value_heads", heads)
        if heads % kv_heads != 0:
            raise settings.invalid("num_key_value_heads", f"a divisor of the {heads} heads")
        head_size = settings.integer("head_dim", settings.integer("hidden_size") // heads)
        checked_width("head_dim", head_size, 16, 256)
        rotary = read_rotary(settings, head_size, partial_rotary)
        return cls(heads, kv_heads, head_size, rotary, **more)


@dataclass(frozen=True)
class LatentAttentionSpec:
    """Multi-head latent attention (MLA)."""

    heads: int
    query_rank: int | None  # None if the queries have no bottleneck
    latent_size: int
    plain_size: int  # of the part of a query or key that is not rotated
    rotary_size: int
    value_size: int
    rotary: Rotary
    is_neox: bool
    bias: bool

    @classmethod
    def read(cls, settings: Settings, is_neox: bool) -> "LatentAttentionSpec":
        def width(key: str, multiple: int, largest: int) -> int:
            return checked_width(key, settings.integer(key), multiple, largest)

        rotary_size = width("qk_rope_head_dim", 16, 64)
        return cls(
            heads=settings.integer("num_attention_heads"),
            query_rank=settings.integer("q_lora_rank") if settings.has("q_lora_rank") else None,
            latent_size=width("kv_lora_rank", 16, 512),
            plain_size=width("qk_nope_head_dim", 8, 512),
            rotary_size=rotary_size,
            value_size=settings.integer("v_head_dim"),
            rotary=read_rotary(settings, rotary_size),
            is_neox=is_neox,
            bias=settings.flag("attention_bias"),
        )


@dataclass(frozen=True)
class MoeSpec:
    experts: int
    top_k: int
    intermediate_size: int
    renormalize: bool
    scoring: Literal["softmax", "sigmoid"] = "softmax"  # sigmoid comes with a correction bias
    groups: int = 1
    top_groups: int = 1
    routed_scale: float = 1.0
    dense_layers: Container[int] = ()
    bias: bool = False  # of the router and the routed experts
    clamped_swiglu: tuple[float, float] | None = None  # alpha and limit; replaces `hidden_act`
    shared_size: int = 0  # the shared expert's intermediate size, or 0
    shared_bias: bool = False
    # Names in the checkpoint, under the block of experts.
    shared_name: str = "shared_experts"
    shared_gate_name: str | None = None

    @classmethod
    def read(
        cls, settings: Settings, count_keys: list[str], size_key: str, **more: Any
    ) -> "MoeSpec":
        """`count_keys` are the names that the number of experts has had."""
        experts = settings.integer(settings.spelling(*count_keys))
        top_k = settings.integer("num_experts_per_tok")
        spec = cls(experts, top_k, settings.integer(size_key), **more)
        group_size = experts // spec.groups
        if experts % spec.groups != 0:
            raise settings.invalid("n_group", f"a divisor of the {experts} experts")
        if spec.top_groups > spec.groups:
            raise settings.invalid("topk_group", f"at most the {spec.groups} groups")
        if spec.groups > 32 or (spec.scoring == "sigmoid" and group_size < 2):
            raise unsupported(f"n_group is {spec.groups}, for {experts} experts")
        if top_k > spec.top_groups * group_size:
            raise settings.invalid("num_experts_per_tok", f"at most {spec.top_groups * group_size}")
        return spec


@dataclass(frozen=True)
class Architecture:
    vocab_size: int
    hidden_size: int
    intermediate_size: int
    layers: int
    max_context: int
    eps: float
    is_tied: bool
    activation: str
    attention: AttentionSpec | LatentAttentionSpec
    moe: MoeSpec | None = None
    mlp_bias: bool = False
    embedding_scale: float = 1.0
    residual_scale: float = 1.0  # of each branch, before it joins the residual
    logit_scale: float = 1.0

    @classmethod
    def read(
        cls, settings: Settings, attention: AttentionSpec | LatentAttentionSpec, **more: Any
    ) -> "Architecture":
        settings.choice("is_causal", [True])
        settings.choice("per_layer_config", [None, {}])
        return cls(
            vocab_size=settings.integer("vocab_size", highest=LARGEST_VOCABULARY),
            hidden_size=settings.integer("hidden_size"),
            intermediate_size=settings.integer("intermediate_size"),
            layers=settings.integer("num_hidden_layers"),
            # Users add YaRN to a config, and leave its max_position_embeddings as it was.
            max_context=max(settings.integer("max_position_embeddings"), attention.rotary.context),
            eps=settings.number("rms_norm_eps", may_be_zero=True),
            is_tied=settings.flag("tie_word_embeddings"),
            activation=ACTIVATIONS[settings.choice("hidden_act", ACTIVATIONS)],
            attention=attention,
            **more,
        )


def read_window(settings: Settings) -> int:
    return settings.integer("sliding_window", 0, lowest=0)


def layers_without_window(settings: Settings, default: Container[int]) -> Container[int]:
    """Those that `layer_types` lists, if it is set."""
    if not settings.has("layer_types"):
        return default
    kinds = settings.items("layer_types")
    if len(kinds) != settings.integer("num_hidden_layers"):
        raise settings.invalid("layer_types", "a list with an entry for each layer")
    for kind in kinds:
        if kind not in ("full_attention", "sliding_attention"):
            raise unsupported(f"layer_types has {kind!r}")
    return {layer for layer, kind in enumerate(kinds) if kind == "full_attention"}
