"""What a platform.yaml says, and whether this machine has the platform."""

import os
import shutil
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from .documents import ConfigureError, fields, identifier, load, read, within


@dataclass(frozen=True)
class Sdk:
    file: str  # within the SDK's folder: its compiler, if it has one
    variable: str
    prefix: str
    on_path: bool
    older_prefix: str  # where earlier releases of the SDK were installed, if that differs

    def _folders(self) -> list[Path]:
        if self.variable in os.environ:
            return [Path(os.environ[self.variable]).absolute()]
        found = shutil.which(Path(self.file).name) if self.on_path else None
        prefixes = [Path(prefix) for prefix in (self.prefix, self.older_prefix) if prefix]
        return [*([Path(found).parents[1]] if found else []), *prefixes]

    def find(self) -> Path | None:
        return next((folder for folder in self._folders() if (folder / self.file).exists()), None)

    def why_missing(self) -> str:
        places = " or ".join(map(str, self._folders()))
        on_path = ", nor on PATH" if self.on_path and self.variable not in os.environ else ""
        return f"{self.file} is not in {places}{on_path}; set {self.variable} to the SDK's folder"


@dataclass(frozen=True)
class Limits:
    """What slot 0 cannot do."""

    requires: dict[str, list[str]]
    contiguous: list[str]
    tolerance: int
    deviations: dict[str, str]


@dataclass(frozen=True)
class Platform:
    name: str
    folder: Path
    dlpack_device: int
    dlpack_device_is_inferred: bool
    torch_device: str
    stream_attribute: str
    runtime_prefix: str
    default: bool
    devices: list[str]
    sdk: Sdk | None
    kernels: list[str]
    own_limits: dict[str, Limits]
    provider_only: dict[str, str]

    @property
    def option(self) -> str:
        return f"WITH_{self.name.upper()}"

    def as_portable(self) -> "Platform":
        """With only its last folder of kernels, which is the one that platforms share."""
        return replace(self, kernels=self.kernels[-1:])

    def kernel(self, operator: str) -> Path | None:
        """The first of the platform's kernel folders to hold the operator serves it."""
        found = (path for f in self.kernels for path in (self.folder / f).glob(f"{operator}.*"))
        return next((path for path in found if path.suffix in (".cpp", ".cu", ".mlu")), None)

    @property
    def limits(self) -> dict[str, Limits]:
        """By operator. Shared kernels have theirs in a `limits.yaml` beside their folder."""
        limits = dict(self.own_limits)
        for name in self.kernels:
            folder = self.folder / name
            for operator, shared in _shared_limits(folder.with_name("limits.yaml")).items():
                if (kernel := self.kernel(operator)) and kernel.parent == folder:
                    limits[operator] = shared
        return limits

    @property
    def decoders(self) -> Path | None:
        """The `formats` folder beside the first of the platform's kernel folders, if it has one."""
        folder = (self.folder / self.kernels[0]).resolve().with_name("formats")
        return folder if folder.is_dir() else None

    def has_device(self) -> bool:
        return any(any(Path("/").glob(pattern.lstrip("/"))) for pattern in self.devices)


def _limits(operator: str, document: object) -> Limits:
    with within(f"limits: {operator}"):
        found = fields(document, requires={}, contiguous=[], tolerance=0, deviations={})
        if not all(isinstance(rules, list) for rules in found["requires"].values()):
            raise ConfigureError("requires: expected a list of rules for each argument")
        return Limits(**found)


@cache
def _shared_limits(path: Path) -> dict[str, Limits]:
    if not path.exists():
        return {}
    with within(path):
        return {op: _limits(op, each) for op, each in load(path, limits=dict)["limits"].items()}


def _runs_as(root: Path, operator: str) -> str:
    """The operator whose kernel serves this one."""
    path = root / "ops" / operator / "op.yaml"
    document = read(path) if path.exists() else None
    if isinstance(document, dict) and "runs_as" in document:
        return str(document["runs_as"]["operator"])
    return operator


def load_platforms(root: Path) -> list[Platform]:
    platforms = []
    for path in sorted(root.glob("platforms/*/platform.yaml")):
        with within(path):
            found = load(
                path,
                dlpack_device=int,
                dlpack_device_is_inferred=False,
                torch_device=str,
                stream_attribute="",
                runtime_prefix="",
                default=False,
                devices=[],
                sdk={},
                kernels=list,
                limits={},
                provider_only={},
            )
            keys = {"file": str, "variable": str, "prefix": str, "on_path": False}
            keys["older_prefix"] = ""
            found["sdk"] = Sdk(**fields(found["sdk"], **keys)) if found["sdk"] else None
            limits = found.pop("limits")
            found["own_limits"] = {op: _limits(op, each) for op, each in limits.items()}
            platform = Platform(identifier(path.parent.name), path.parent, **found)
            for operator in platform.own_limits:
                if not platform.kernel(_runs_as(root, identifier(operator))):
                    raise ConfigureError(f"limits: there is no kernel for {operator}")
            platforms.append(platform)
    return platforms
