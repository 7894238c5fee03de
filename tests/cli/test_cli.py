import re

import pytest

from opyard._cli import main

from .. import tiny_models
from ..programs import python

pytestmark = pytest.mark.needs("fused_experts", "rms_norm", "topk_softmax")


def test_info_needs_no_torch():
    code = "import sys; sys.modules['torch'] = None; from opyard._cli import main; main(%s)"
    printed = python(code % ["info"], OPYARD_CPU_LEVEL="portable").stdout
    assert re.search(r"^topk_softmax +0 31", printed, re.MULTILINE)
    assert "cpu: portable" in printed
    assert "[models] extra" in python(code % ["generate", "hello"]).stderr


def test_generate(device, tmp_path, capsys):
    tiny_models.save(tmp_path, "granitemoe")
    options = [
        "--model",
        str(tmp_path),
        "--bit",
        "8",
        "--group-size",
        "32",
        "--device",
        str(device),
    ]
    main(["generate", "w1 w2", *options, "--max-tokens", "5"])
    printed = capsys.readouterr()
    assert re.fullmatch(r"( ?w\d+){5}\n\n5 tokens: .* tokens/s\n", printed.out)
    assert "Quantising experts to 8 bits: 100%" in printed.err


def test_errors_are_one_line(tmp_path):
    tiny_models.save(tmp_path, "granitemoe")
    with pytest.raises(SystemExit, match=r"^opyard: .*group_size: .* divides the 64 inputs"):
        main(["generate", "w1", "--model", str(tmp_path)])
