"""Run this copy of dygbench in a conda environment, which has its libraries but not the package."""

import importlib.util
import runpy
import sys
from pathlib import Path

if __name__ == "__main__":
    spec = importlib.util.spec_from_file_location(
        "dygbench", Path(__file__).parent.parent / "__init__.py"
    )
    assert spec is not None and spec.loader is not None
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])
    runpy.run_module("dygbench", run_name="__main__")
