"""`predict`: a finished study's predictions for unknown targets, as a CSV file."""

from pathlib import Path
from typing import Any

import pandas as pd

from dygbench.api.results import Results
from dygbench.cli.project import find_study
from dygbench.config.planning import read_study_name
from dygbench.config.yaml_loader import read_overrides
from dygbench.errors import UserError
from dygbench.report.csv_export import escape_csv_formula
from dygbench.utils.files import replace_atomically


def write_predictions(
    study: Path | None,
    directory: Path,
    config: list[str],
    options: list[str],
    output: Path,
    force: bool,
    **arguments: Any,
) -> None:
    """`arguments` are those of `Results.predict`."""
    input_paths = [value for value in (study, *arguments.values()) if isinstance(value, Path)]
    _check_output(output, force, input_paths)
    name = read_study_name(find_study(study, directory), read_overrides(config))
    frame = Results(name, directory).predict(options=read_overrides(options), **arguments)
    _check_output(output, force, input_paths)
    try:
        with replace_atomically(output.resolve()) as temporary_path:
            _escape_formulas(frame).to_csv(temporary_path, index=False, lineterminator="\n")
    except (PermissionError, NotADirectoryError, FileExistsError) as error:
        raise UserError(f"{output} cannot be written: {error.strerror}.") from error
    print(f"Wrote {len(frame):,} rows to {output}.")


def _check_output(output: Path, force: bool, input_paths: list[Path]) -> None:
    if not output.exists():
        return
    if not output.is_file():
        raise UserError(f"--output {output} is not a regular file.")
    if any(path.exists() and output.samefile(path) for path in input_paths):
        raise UserError(f"--output {output} is also an input.")
    if not force:
        raise UserError(f"{output} exists. Choose another --output, or replace it with --force.")


def _escape_formulas(frame: pd.DataFrame) -> pd.DataFrame:
    """Ids and class names come from the user's data, and a spreadsheet must not evaluate them."""
    names = frame.select_dtypes("str").columns
    return frame.assign(**{name: frame[name].map(_escape_text) for name in names})


def _escape_text(text: Any) -> Any:
    """A negative integer, such as the class -1, is no formula."""
    return text if str(text).removeprefix("-").isdigit() else escape_csv_formula(text)
