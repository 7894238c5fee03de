"""The core and the CPU's kernels under ThreadSanitizer."""

import json
from collections import Counter

from ..programs import attempt, build, output, tool
from ..targets import ROOT

FLAG = "-fsanitize=thread"


def test_eight_threads_are_clean_and_a_planted_race_is_not(tmp_path):
    folder, prefix, program = tmp_path / "build", tmp_path / "prefix", tmp_path / "threads"
    build(folder, OPYARD_OPS="quantized_experts;topk_softmax;rms_norm", CMAKE_CXX_FLAGS=FLAG)
    output(tool("cmake"), "--install", folder, "--prefix", prefix)
    paths = f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib"
    output(tool("c++"), FLAG, ROOT / "tests/matrix/threads.cpp", *paths, "-lopyard", "-o", program)

    # The sanitizer needs fixed addresses. It sees neither how OpenMP's own threads meet, nor what
    # the masked vector instructions touch.
    command, trace = (tool("setarch"), "-R", program), tmp_path / "ops.json"
    plain = {"OMP_NUM_THREADS": "1", "OPYARD_CPU_LEVEL": "portable"}
    clean = attempt(*command, **plain, OPYARD_TRACE=str(trace))
    assert (clean.returncode, clean.stderr) == (0, "")
    assert Counter(clean.stdout.split()) == {"65536": 160, "refused": 160}
    assert json.loads(trace.read_text())["quantized_experts"] == [0]
    assert "data race" in attempt(*command, "race", **plain).stderr
