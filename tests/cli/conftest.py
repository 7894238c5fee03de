import shutil

import pytest
import torch

from opyard._cli.running import models
from opyard._runtime.errors import UnsupportedError

from .. import tiny_models

# Each role is one word of the tiny vocabulary.
TEMPLATE = (
    "{% for m in messages %}{{ {'system': 'w91', 'user': 'w92', 'assistant': 'w93'}[m.role] }} "
    "{{ m.content }} {% endfor %}w93"
)


@pytest.fixture(scope="session")
def saved_model(tmp_path_factory):
    """A tiny model with a chat template, and a context of 64 tokens. Do not change it."""
    folder = tmp_path_factory.mktemp("model")
    torch.manual_seed(0)
    # Every token takes both experts, so that no rounding can change its routes.
    sizes = dict(num_local_experts=2, max_position_embeddings=64, tie_word_embeddings=False)
    tiny_models.save(folder, "granitemoe", **sizes)
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    return folder


@pytest.fixture
def folder(saved_model, tmp_path):
    return shutil.copytree(saved_model, tmp_path / "model")


@pytest.fixture(params=["runner", "fallback"])
def either_engine(request, monkeypatch):
    def refuse(*arguments):
        raise UnsupportedError("the test says so")

    if request.param == "fallback":
        monkeypatch.setattr(models, "LLM", refuse)


@pytest.fixture
def prompts(monkeypatch):
    """The token ids of each prompt that the runner gets."""
    seen, stream = [], models.LLM.stream

    def recording(self, token_ids, **sampling):
        seen.append(token_ids)
        return stream(self, token_ids, **sampling)

    monkeypatch.setattr(models.LLM, "stream", recording)
    return seen
