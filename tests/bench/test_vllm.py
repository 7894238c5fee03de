"""`opyard bench vllm`, with the runner in the place of each of vLLM's engines."""

import json

import pytest

from opyard._bench.models import engine, vllm
from opyard._bench.random_models import RandomLLM
from opyard._cli import main

from .test_engine import TASKS, tiny

SECONDS_A_STEP = {"opyard_in_vllm": 0.25, "vllm_machete": 1, "vllm_marlin": 0.5}


def stand_in(monkeypatch, wrong=None):
    def start(settings, config, folder, device, stack):
        llm = RandomLLM(folder, device, cache_tokens=1024)

        def engine_for(name):
            def generate(prompts, new_tokens):
                _, answers = engine._generate(llm, prompts, new_tokens)
                if name == wrong:
                    answers = [list(range(new_tokens)) for _ in prompts]
                return new_tokens * SECONDS_A_STEP[name], answers

            return generate

        return {name: engine_for(name) for name in settings}

    monkeypatch.setattr(vllm, "start_vllm", start)
    monkeypatch.setattr(vllm, "find_spec", lambda _: True)
    monkeypatch.setattr(vllm, "CONFIGS", {name: tiny(name) for name in vllm.DEFAULT_MODELS})
    monkeypatch.setattr(vllm, "TASKS", TASKS)
    monkeypatch.setattr(vllm, "CACHE_TOKENS", 1024)
    monkeypatch.setattr(engine, "ROUNDS", 1)
    monkeypatch.setattr(engine, "LEAST_DISTINCT_SHARE", 0)


def test_the_ratio_is_to_the_faster_setting(monkeypatch, capsys):
    stand_in(monkeypatch)
    main(["bench", "vllm", "--json"])
    rows = json.loads(capsys.readouterr().out)["rows"]
    assert [row["opyard_in_vllm_tokens_per_s"] for row in rows] == [8, 160]
    assert [row["vs_vllm"] for row in rows] == [2, 2]


def test_wrong_tokens_are_refused(monkeypatch):
    stand_in(monkeypatch, wrong="opyard_in_vllm")
    with pytest.raises(SystemExit, match=r"opyard_in_vllm's tokens are wrong: .* [\d.]+ standard"):
        main(["bench", "vllm"])


def test_vllm_is_needed(monkeypatch):
    monkeypatch.setattr(vllm, "find_spec", lambda _: None)
    with pytest.raises(SystemExit, match="needs the vllm package"):
        main(["bench", "vllm"])
