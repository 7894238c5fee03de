"""The code blocks of the manual. One that starts with a path is that file."""

import re

BLOCK = re.compile(r"^```(\w+)\n((?:(?:#|//) ([\w/]+\.\w+)\n)?.*?)^```", re.M | re.S)


def write_files(page, folder):
    for _, text, path in BLOCK.findall(page.read_text()):
        if path:
            (folder / path).parent.mkdir(exist_ok=True)
            (folder / path).write_text(text)


def code_of(page, language):
    """The blocks that are not files, less the lines whose comment says what they need."""
    blocks = BLOCK.findall(page.read_text())
    code = "".join(text for kind, text, path in blocks if kind == language and not path)
    return re.sub(r".*# needs .*", "", code).strip()
