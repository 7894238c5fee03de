import pytest
import torch

import opyard


@pytest.fixture(scope="session")
def model_folder(tmp_path_factory):
    """A random model with experts, whose tokens are bytes. Do not change its files."""
    # These need transformers, which `-m smoke` does without.
    from .. import tiny_models
    from .tokenizer_files import TEMPLATE, VOCABULARY, save_tokenizer

    folder = tmp_path_factory.mktemp("model")
    torch.manual_seed(0)
    sizes = {"vocab_size": VOCABULARY, "max_position_embeddings": 4096}
    tiny_models.build("qwen3_moe", **sizes).save_pretrained(folder)
    save_tokenizer(folder, chat_template=TEMPLATE)
    return folder


@pytest.fixture
def llm(model_folder):
    """On the CPU, where a sequence's tokens do not depend on its batch."""
    llm = opyard.LLM(model_folder)
    yield llm
    assert llm._engine.pool.free == llm._engine.pool.size
