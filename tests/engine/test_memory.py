"""How the runner's memory grows. Each test measures a process of its own."""

import sys

from ..programs import output

START = """
import random, re, sys
from pathlib import Path
import opyard

def kilobytes(field):
    return int(re.search(field + r":\\s*(\\d+)", Path("/proc/self/status").read_text())[1])

llm = opyard.LLM(sys.argv[1])
llm.generate([[1]], max_tokens=2)
loaded = kilobytes("VmRSS")
"""
TWO_PROMPTS = """
for length in 400, 4000:
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    llm.generate([[length % 256] * length], max_tokens=2)
    print(kilobytes("VmHWM") - loaded)
print("transformers" in sys.modules)
"""
# Each round makes ten requests, by every way in, and with sizes and settings of its own.
MANY_REQUESTS = """
random.seed(0)

def text():
    return "".join(random.choices("abc ", k=random.randint(1, 200)))

for _ in range(1000):
    settings = dict(max_tokens=random.randint(1, 8), temperature=random.random(), stop=text())
    count = random.randint(1, 5)
    llm.generate([text() for _ in range(count)], **settings)
    llm.generate([text() for _ in range(6 - count)], repetition_penalty=1.1, **settings)
    llm.chat([{"role": "user", "content": text()}], **settings)
    llm.logits(llm.tokenizer.encode(text()))
    list(llm.stream(text(), **settings))
    next(llm.stream(text()), None)  # it is dropped before its end
print(kilobytes("VmRSS") - loaded)
"""


def test_ten_times_the_prompt_takes_at_most_ten_times_the_memory(model_folder):
    # This keeps malloc from serving the prompts with memory that loading has freed.
    command = sys.executable, "-c", START + TWO_PROMPTS, model_folder
    short, long, imported_transformers = output(*command, MALLOC_MMAP_THRESHOLD_="4096").split()
    assert 0 < int(short) < int(long) <= 10 * int(short)
    assert imported_transformers == "False"


def test_10000_requests_grow_it_by_under_20_megabytes(model_folder):
    growth = output(sys.executable, "-c", START + MANY_REQUESTS, model_folder)
    print(f"the requests grew it by {int(growth) / 1000:.1f} MB")
    assert int(growth) < 20_000
