"""Whatever is wrong with a model's files, it runs or an error of ours says why not."""

import json
import resource
import shutil
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
from hypothesis import strategies as st

import opyard

from .. import tiny_models
from ..checkpoints.folders import METHODS
from ..damage import damaged
from ..float_packers import save_gpt_oss
from ..gguf_files import byte_vocabulary
from ..gguf_models import save_gguf
from ..packers import convert
from .tokenizer_files import TEMPLATE, VOCABULARY, save_tokenizer

MOST_BYTES, MOST_SECONDS = 1 << 30, 10  # a sound model takes a few megabytes and milliseconds
WEIGHTS = "model.safetensors"
SIZES = {"vocab_size": VOCABULARY, "max_position_embeddings": 256}

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@contextmanager
def capped():
    """The time is this process's own, so a busy machine does not matter."""
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    limits = resource.getrlimit(resource.RLIMIT_AS)
    handler = signal.signal(signal.SIGPROF, lambda *_: pytest.fail("it took too long"))
    resource.setrlimit(resource.RLIMIT_AS, (used + MOST_BYTES, limits[1]))
    signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, handler)
        resource.setrlimit(resource.RLIMIT_AS, limits)


def answer(path):
    with capped():
        llm = opyard.LLM(path, cache_tokens=256)
        llm.generate([[1, 2]], max_tokens=2)
        llm.chat([{"role": "user", "content": "Hi"}], max_tokens=2)


def check_with(model, file, content):
    sound = file.read_bytes()
    file.write_bytes(content)
    try:
        answer(model)
    except opyard.Error as error:
        assert "memory" not in str(error.__cause__).lower()
    finally:
        file.write_bytes(sound)


@pytest.fixture(scope="module", params=["plain", "awq", "gptq", "compressed", "mxfp4"])
def folder(request, tmp_path_factory):
    torch.manual_seed(0)
    root = tmp_path_factory.mktemp(request.param)
    folder = root / "source"
    if request.param == "mxfp4":
        save_gpt_oss(folder, **SIZES)
    elif request.param == "plain":
        tiny_models.save(folder, "deepseek_v3", **SIZES)
    else:
        tiny_models.save(folder, "qwen2_moe", torch.float16, **SIZES)
        folder, _ = convert(folder, root, METHODS[request.param])
    save_tokenizer(folder, chat_template=TEMPLATE)
    answer(folder)
    return folder


@st.composite
def cut_padded_or_corrupted(draw, sound, header_bytes):
    """Half of the damage is in the header, which is a small part of the file."""
    at = draw(st.integers(0, header_bytes) | st.integers(0, len(sound)) | st.just(len(sound)))
    patch = draw(st.binary(min_size=1, max_size=8) | st.sampled_from([b"\0" * 4096, b"\xff" * 64]))
    how = draw(st.sampled_from(["cut", "drop", "pad", "corrupt"]))
    if how == "cut":
        return sound[:at]
    if how == "drop":
        return sound[:at] + sound[at + len(patch) :]
    if how == "pad":
        return sound[:at] + patch + sound[at:]
    return sound[:at] + patch + sound[at + len(patch) :]


def header_end(safetensors):
    return 8 + int.from_bytes(safetensors[:8], "little")


def test_the_bytes_of_a_safetensors_file(folder, for_all):
    sound = (folder / WEIGHTS).read_bytes()
    contents = cut_padded_or_corrupted(sound, header_end(sound))
    for_all(contents, lambda content: check_with(folder, folder / WEIGHTS, content))


def test_the_header_of_a_safetensors_file(folder, for_all):
    sound = (folder / WEIGHTS).read_bytes()
    end = header_end(sound)

    def check(header):
        text = json.dumps(header).encode()
        check_with(folder, folder / WEIGHTS, len(text).to_bytes(8, "little") + text + sound[end:])

    for_all(damaged(json.loads(sound[8:end])), check)


def check_damage_to(folder, name, for_all):
    def check(document):
        check_with(folder, folder / name, json.dumps(document).encode())

    for_all(damaged(json.loads((folder / name).read_bytes())), check, times=2)


def test_the_config(folder, for_all):
    check_damage_to(folder, "config.json", for_all)


@pytest.mark.parametrize(
    "name", ["generation_config.json", "tokenizer.json", "tokenizer_config.json"]
)
def test_the_other_settings(model_folder, tmp_path, name, for_all):
    check_damage_to(shutil.copytree(model_folder, tmp_path / "model"), name, for_all)


@pytest.mark.parametrize("family", ["qwen2_moe", "deepseek_v3"])
def test_the_bytes_of_a_gguf_file(tmp_path, family, for_all):
    keys = byte_vocabulary() | {"tokenizer.chat_template": TEMPLATE}
    model = tiny_models.build(family, **SIZES).float()
    file = save_gguf(tmp_path / "model.gguf", model, lambda name: "Q4_0", keys)
    answer(file)
    sound = file.read_bytes()
    contents = cut_padded_or_corrupted(sound, sound.rindex(b".weight"))
    for_all(contents, lambda content: check_with(file, file, content), times=2)


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "chat_template.jinja"])
def test_a_text_file_past_the_limit_is_not_read(model_folder, tmp_path, name):
    model = shutil.copytree(model_folder, tmp_path / "model")
    with (model / name).open("wb") as file:
        file.truncate(2 * MOST_BYTES)
    with pytest.raises(opyard.ArgumentError, match=f"{name} has .* bytes, but the limit is 268,"):
        answer(model)


def test_the_caps_are_felt(monkeypatch):
    with pytest.raises(MemoryError), capped():
        bytearray(2 * MOST_BYTES)
    monkeypatch.setitem(globals(), "MOST_SECONDS", 0.01)
    with pytest.raises(pytest.fail.Exception, match="too long"), capped():
        for _ in range(10**9):
            pass
