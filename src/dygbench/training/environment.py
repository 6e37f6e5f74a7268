"""The versions, hardware and data that a result was computed with."""

import platform
from functools import cache
from importlib.metadata import version
from pathlib import Path

from dygbench import __version__
from dygbench.data.prepared import PreparedData


def describe_environment(data: PreparedData, device: str) -> dict[str, str]:
    checksums = {f"sha256 {name}": digest for name, digest in data.metadata.checksums.items()}
    return {**_describe_machine(), "device": device, "data": data.fingerprint, **checksums}


@cache
def _describe_machine() -> dict[str, str]:
    versions = {name: version(name) for name in ("torch", "numpy", "scipy")}
    return {
        "dygbench": __version__,
        **versions,
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.machine()}",
        "processor": _get_processor_name(),
    }


def _get_processor_name() -> str:
    cpu_info = Path("/proc/cpuinfo")
    lines = cpu_info.read_text().splitlines() if cpu_info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor())
