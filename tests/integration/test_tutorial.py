"""Executes docs/tutorial.md, block by block."""

import re
from pathlib import Path

import pytest
from helpers.api_study import run_in_process

from dygbench.cli.main import main
from dygbench.config.yaml_loader import read_yaml_document

PAGE = Path(__file__).parents[2] / "docs/tutorial.md"


def run_command(arguments, directory):
    if arguments[0] == "run":
        study = directory / arguments[1]
        run_in_process({"name": study.stem, **read_yaml_document(study)}, directory)
    else:
        main(arguments)


def test_tutorial_forecasts_the_holiday_and_flags_the_fraudulent_accounts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    variables = {}
    for language, block in re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text(), re.S):
        if language == "python":
            exec(block, variables)
        elif language == "yaml":
            Path(block.splitlines()[0].removeprefix("# ")).write_text(block)
        else:
            for line in block.splitlines():
                run_command(line.split()[1:], tmp_path)

    forecast = variables["forecast"]
    assert list(forecast.time.str[:10].unique()) == ["2024-07-19", "2024-07-20", "2024-07-21"]
    assert list(forecast.prediction) == pytest.approx([100] * 4 + [50] * 4 + [100] * 4, abs=5)
    assert list(variables["flagged"].index) == ["account00", "account01", "account02"]
    assert list(variables["frame"].p_fraud) == pytest.approx(list(variables["classes"].p_fraud))
