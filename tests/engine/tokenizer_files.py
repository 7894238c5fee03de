"""A small tokenizer, with a chat template that uses what real ones do."""

import json

import tokenizers
from tokenizers import decoders, models, pre_tokenizers, processors

VOCABULARY = 259
TEMPLATE = """\
{{ bos_token }}{{ strftime_now("%Y") }}
{% set state = namespace(turns=0) %}
{% for message in messages %}
  {% if message.role == "tool" %}{{ raise_exception("no tools here") }}{% endif %}
  {% if message.role == "system" %}{{ message | tojson }}{% continue %}{% endif %}
  {% set state.turns = state.turns + 1 %}
  {% generation %}[{{ state.turns }}] {{ message.content | trim }}{{ eos_token }}{% endgeneration %}
{% endfor %}
{% if tools is not none %}tools{% endif %}
{% if add_generation_prompt %}Answer:{% endif %}
"""


def save_tokenizer(folder, **settings):
    """One token for each byte, and a `<s>` before any text."""
    alphabet = ["<s>", "</s>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    backend = tokenizers.Tokenizer(models.BPE({text: i for i, text in enumerate(alphabet)}, []))
    backend.add_special_tokens(["<s>", "</s>"])
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    backend.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    backend.enable_truncation(4)
    backend.save(str(folder / "tokenizer.json"))
    usual = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "bos_token": {"__type": "AddedToken", "content": "<s>"},
        "eos_token": "</s>",
        "added_tokens_decoder": {"258": {"content": "<tool>", "special": True}},
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(usual | settings))
    return backend
