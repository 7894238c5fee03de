"""The models that we load, and how their checkpoints' names differ from transformers' modules'."""

# From a part of a module's name to what a checkpoint may have in its place.
FAMILIES: dict[str, dict[str, str]] = {
    "deepseek_v3": {},
    "granitemoe": {".router.": ".router.layer."},
    "mixtral": {".mlp.": ".block_sparse_moe."},
    "olmoe": {},
    "qwen2_moe": {},
    "qwen3_moe": {},
    **{dense: {} for dense in ("granite", "llama", "mistral", "qwen2", "qwen3")},
}

# An expert's matrices under its block: gate and up, apart or as one, and then down. `{}` is its
# number; where there is none, each tensor holds all the experts.
EXPERT_LAYOUTS = (
    ("experts.{}.gate_proj", "experts.{}.up_proj", "experts.{}.down_proj"),
    ("experts.{}.w1", "experts.{}.w3", "experts.{}.w2"),
    ("input_linear.{}.linear", "output_linear.{}.linear"),
    ("input_linear", "output_linear"),
)
