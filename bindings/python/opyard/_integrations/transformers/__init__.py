"""`load_model` and `register_experts`."""

import transformers

from ..._runtime.versions import require_version

require_version(transformers, (5, 17), "load_model, register_experts and opyard quantize")
