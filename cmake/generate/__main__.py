"""Usage: python -m generate FOLDER OPS FORMATS PROVIDER_PATH PROVIDER_PYTHON [SWITCH=0|1 ...]"""

import sys
from pathlib import Path

from . import emit_cmake
from .documents import ConfigureError
from .emit import emit
from .plan import make_plan
from .text import Files


def write(folder: Path, files: Files) -> None:
    """Touch only what changed, so that only that is compiled again."""
    wanted = {folder / name: text.encode() for name, text in files.items()}
    for stale in set(folder.rglob("*")) - wanted.keys():
        if stale.suffix in (".py", ".h", ".cpp"):
            stale.unlink()
    for path, content in wanted.items():
        if not path.exists() or path.read_bytes() != content:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)


def main(
    folder: str, ops: str, formats: str, provider_path: str, provider_python: str, *settings: str
) -> None:
    switches = {setting[:-2]: setting.endswith("=1") for setting in settings}
    root = Path(__file__).parents[2]
    plan = make_plan(root, ops, switches, provider_path, provider_python, formats)
    write(Path(folder), emit(plan))
    print(emit_cmake.table(plan))


try:
    main(*sys.argv[1:])
except ConfigureError as error:
    sys.exit(str(error))
