"""Write the pins from the installed versions: `.venv/bin/python envs/pin.py`."""

import tomllib
from importlib.metadata import distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ENVS = Path(__file__).parent
# Torch's CUDA builds pin their own parts, which differ between platforms.
LEFT_TO_TORCH = ("nvidia-", "cuda-", "triton")


def pins(requirements: list[str]) -> set[str]:
    found, waiting = set(), [Requirement(line) for line in requirements]
    while waiting:
        requirement = waiting.pop()
        name = canonicalize_name(requirement.name)
        if name.startswith(LEFT_TO_TORCH):
            continue
        installed = distribution(name)
        pin = f"{name}=={installed.version.partition('+')[0]}"
        if pin in found and not requirement.extras:
            continue
        found.add(pin)
        extras = [{"extra": extra} for extra in ("", *requirement.extras)]
        needed = map(Requirement, installed.requires or [])
        waiting += [r for r in needed if not r.marker or any(map(r.marker.evaluate, extras))]
    return found


def write(name: str, heading: str, lines: set[str]) -> None:
    (ENVS / name).write_text("\n".join([f"# {heading} Written by pin.py.", *sorted(lines), ""]))


if __name__ == "__main__":
    project = tomllib.loads((ENVS.parent / "pyproject.toml").read_text())["project"]
    running = pins(project["dependencies"])
    write("requirements.txt", "What dygbench runs on.", running)
    developing = pins(project["optional-dependencies"]["dev"]) - running
    write("requirements-dev.txt", "What its tests and linters add.", developing)
