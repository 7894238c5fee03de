"""Asks the provider's own Python whether the contracts match, before anything compiles."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

from .contracts import Contract
from .documents import ConfigureError, within


def _outside_build_isolation() -> dict[str, str]:
    """pip hides an environment's packages from its builds through these two variables."""
    environment = dict(os.environ)
    if "pip-build-env-" in environment.get("PYTHONPATH", ""):
        del environment["PYTHONPATH"]
        environment.pop("PYTHONNOUSERSITE", None)
    return environment


def _ask(root: Path, python: str, contracts: list[Contract]) -> list[Any]:
    # With -c, the package's own folder stays off the path.
    script = (root / "bindings/python/opyard/_runtime/resolver.py").read_text("utf-8")
    with within("OPYARD_PROVIDER_PYTHON"):
        done = subprocess.run(
            [python, "-c", script],
            input=json.dumps([contract.wanted for contract in contracts]),
            env=_outside_build_isolation(),
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
    if done.returncode:
        reason = f"{python} died with status {done.returncode} while loading it:\n{done.stderr}"
        return [f"{reason}\ninstall a provider that suits its torch"] * len(contracts)
    return list(json.loads(done.stdout.splitlines()[-1]))


def resolve_all(root: Path, python: str, contracts: list[Contract]) -> list[dict[str, Any]]:
    # A process for each library, so that one's operators cannot pass for another's.
    by_library: dict[tuple[str, ...], list[Contract]] = {}
    for contract in contracts:
        by_library.setdefault((contract.distribution, *contract.patterns), []).append(contract)
    answers: dict[Path, Any] = {}
    for group in by_library.values():
        answers |= dict(zip((c.path for c in group), _ask(root, python, group), strict=True))

    failures: dict[str, list[str]] = {}
    for contract in contracts:
        if isinstance(answer := answers[contract.path], str):
            failures.setdefault(answer, []).append(f"{contract.implements} on {contract.platform}")
    if failures:
        raise ConfigureError(
            "".join(f"cannot link {', '.join(names)}: {why}\n" for why, names in failures.items())
            + f"The provider was looked for with {python}; OPYARD_PROVIDER_PYTHON names another."
        )
    return [answers[contract.path] for contract in contracts]
