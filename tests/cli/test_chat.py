"""`opyard chat`."""

import io
import re

import pytest

from opyard._cli import answering, main, texts

from ..integrations.test_models import NEEDS

pytestmark = pytest.mark.needs(*NEEDS)
SYSTEM, USER, ASSISTANT = 91, 92, 93


@pytest.fixture
def chat(folder, monkeypatch, capsys):
    def run(*lines):
        monkeypatch.setattr("sys.stdin", io.StringIO("".join(f"{line}\n" for line in lines)))
        main(["chat", "--model", str(folder), "--max-tokens", "4", "--system", "w7"])
        return capsys.readouterr()

    return run


def test_each_turn_follows_the_earlier_ones(chat, prompts):
    first, _, _ = chat("w1", "", "w2", "/clear", "w3", "/exit", "w4").out.splitlines()
    answer = list(map(int, re.findall(r"\d+", first)))
    assert answer
    assert prompts == [
        [SYSTEM, 7, USER, 1, ASSISTANT],
        [SYSTEM, 7, USER, 1, ASSISTANT, *answer, USER, 2, ASSISTANT],
        [SYSTEM, 7, USER, 3, ASSISTANT],
    ]


def test_a_full_context_forgets_the_first_turns(chat, prompts):
    printed = chat("w1 " * 20, "w2 " * 20, "w3 " * 20)
    assert printed.err.count("the first 2 messages are forgotten") == 1
    assert prompts[2][:4] == [SYSTEM, 7, USER, 2]
    with pytest.raises(SystemExit, match=r"^opyard: chat: prompt: has 104 tokens"):
        chat("w1 " * 100)


def test_a_terminal_goes_on_after_ctrl_c_and_after_a_long_message(chat, prompts, monkeypatch):
    def interrupt_once(text):
        if len(prompts) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(texts, "is_interactive", lambda: True)
    monkeypatch.setattr(answering, "write", interrupt_once)
    assert chat("w1", "w2 " * 100, "w3").err.count("that message is forgotten") == 2
    assert prompts[1:] == [[SYSTEM, 7, USER, 3, ASSISTANT]]


def test_a_model_without_a_template_is_refused(chat, folder):
    (folder / "chat_template.jinja").unlink()
    with pytest.raises(SystemExit, match=r"has no chat template; use `opyard generate`"):
        chat("w1")
