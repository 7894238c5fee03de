"""What every command shares. These start processes, but none imports torch."""

import os
import re
import subprocess
import sys

import pytest

import opyard
from opyard._cli import COMMANDS, info, main, threads

from ..programs import python

WITHOUT_TORCH = "import sys; sys.modules['torch'] = None; from opyard._cli import main; main(%s)"


@pytest.mark.needs("topk_softmax")
def test_info_needs_no_torch():
    printed = python(WITHOUT_TORCH % ["info"], OPYARD_CPU_LEVEL="portable").stdout
    assert re.search(r"^topk_softmax +0 31", printed, re.MULTILINE)
    assert "cpu: portable" in printed
    assert "[models] extra" in python(WITHOUT_TORCH % ["generate", "hello"]).stderr


def test_version_and_help(capsys):
    names = [command.__name__.rpartition(".")[2] for command in COMMANDS]
    for arguments in ["--version"], *([name, "--help"] for name in names):
        with pytest.raises(SystemExit, match="0"):
            main(arguments)
    printed = capsys.readouterr().out
    assert printed.startswith(f"opyard {opyard.__version__}\n")
    assert re.findall(r"usage: opyard (\w+)", printed) == names


def run_into(stdout, *arguments):
    command = [sys.executable, "-m", "opyard", *arguments]
    done = subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True)
    return done.returncode, done.stderr


@pytest.mark.parametrize("argument", ["info", "--version"])
def test_a_closed_pipe_ends_quietly(argument):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe:
        assert run_into(pipe, argument) == (141, "")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="this system has no /dev/full")
def test_a_full_disk_is_one_line():
    with open("/dev/full", "w") as full:
        message = "opyard: cannot write to standard output: No space left on device\n"
        assert run_into(full, "info") == (1, message)


def test_what_the_encoding_lacks_is_escaped():
    code = "from opyard._cli import output\nwith output.flushed(): output.write('a\\u4e2d')"
    assert python(code, PYTHONIOENCODING="latin-1").stdout == "a\\u4e2d"


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (opyard.ArgumentError("two\n  lines"), "opyard: two lines"),
        (MemoryError(), "opyard: there is not enough memory"),
        (ZeroDivisionError("oops"), "opyard: ZeroDivisionError: oops (set OPYARD_DEBUG=1"),
    ],
)
def test_any_failure_is_one_line(error, message, monkeypatch):
    def fail(_):
        raise error

    monkeypatch.setattr(info, "run", fail)
    with pytest.raises(SystemExit, match=f"^{re.escape(message)}"):
        main(["info"])
    monkeypatch.setenv("OPYARD_DEBUG", "1")
    with pytest.raises(type(error)):
        main(["info"])


@pytest.mark.parametrize(
    "arguments",
    [
        ["bench", "routing", "--tokens", str(10**12)],
        ["generate", "hi", "--group-size", "-7"],
        ["generate", "hi", "--threads", "100000"],
        ["chat", "--max-tokens", "0"],
    ],
)
def test_a_number_out_of_range_is_refused_at_once(arguments, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert f"argument {arguments[-2]}: expected" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"GOMP_SPINCOUNT": str(threads.SPIN_COUNT)}),
        ({"GOMP_SPINCOUNT": "7"}, {"GOMP_SPINCOUNT": "7"}),
        ({"OMP_WAIT_POLICY": "active"}, {"OMP_WAIT_POLICY": "active"}),
    ],
)
def test_the_spin_is_bounded_unless_the_user_chose(before, after, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(before))
    threads.limit_spinning()
    assert os.environ == after
