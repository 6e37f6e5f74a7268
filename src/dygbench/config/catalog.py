"""The catalog of public data sets, and the raw files of any data set."""

from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any, Literal
from urllib.parse import quote, unquote, urlsplit

import yaml

from dygbench.config.plan import DatasetConfig, PublishedChoices
from dygbench.config.reader_options import ReaderOptions
from dygbench.errors import StudyError
from dygbench.types import FrozenModel, Kind, TaskName
from dygbench.utils.files import PACKAGE_DIRECTORY

CATALOG_PATH = PACKAGE_DIRECTORY / "datasets" / "catalog.yaml"
SAMPLES_DIRECTORY = PACKAGE_DIRECTORY / "datasets" / "samples"

FileRole = Literal["path", "edges", "nodes", "covariates"]
FILE_ROLES: tuple[FileRole, ...] = ("path", "edges", "nodes", "covariates")


class PublishedFile(FrozenModel):
    name: str
    role: FileRole = "path"
    urls: tuple[str, ...] = ()  # the publisher's, then mirrors
    wrapped: bool = False  # the URLs serve an archive that contains the file
    sha256: str | None = None  # of the unpacked content; an archive's files in name order


class CatalogEntry(FrozenModel):
    """One entry of `catalog.yaml`."""

    label: str
    about: str
    kind: Kind
    task: TaskName
    period: int | None = None
    reader: str = "table"
    reader_options: dict[str, Any] = {}
    files: tuple[PublishedFile, ...]
    folder: str | None = None  # under `data_dir`, where entries share their files
    shipped: bool = False  # the files come with the package
    source: ReaderOptions = ReaderOptions()
    published: PublishedChoices = PublishedChoices()
    protocol: dict[str, Any] = {}
    window_split: tuple[float, float] | None = None  # its `split` under `split_rule: windows`
    benchmarked: bool = False  # whether the paper benchmarks it
    tried_on: Literal["publisher", "copy", "generated"]  # the files that its reader was tested on
    citation: str
    licence: str = "The publisher states none that we know of."

    def build_reader_options(self, kind: Kind, **overrides: Any) -> ReaderOptions:
        """The entry's reader options that apply to `kind`, updated with `overrides`."""
        inapplicable = set(self.source.list_inapplicable(kind))
        defaults = self.source.model_dump(exclude_defaults=True, exclude=inapplicable)
        columns = {**self.source.columns, **overrides.get("columns", {})}
        return ReaderOptions.model_validate({**defaults, **overrides, "columns": columns})


class RawFile(FrozenModel):
    """A file that `prepare` reads."""

    path: Path
    role: FileRole
    urls: tuple[str, ...] = ()  # download sources, used if `path` is missing
    sha256: str | None = None  # the checksum that the study requires
    published: PublishedFile | None = None


@cache
def load_catalog() -> dict[str, CatalogEntry]:
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    entries = yaml.load(CATALOG_PATH.read_bytes(), loader)
    return {name: CatalogEntry.model_validate(entry) for name, entry in entries.items()}


def list_raw_files(dataset: DatasetConfig) -> list[RawFile]:
    """The files of `dataset` in the order of their roles. The study's replace the catalog's."""
    source = dataset.source
    files = [] if dataset.catalogue is None else _list_published_files(dataset, dataset.catalogue)
    user_paths = {role: path for role in FILE_ROLES if (path := getattr(source, role))}
    if not files and "path" not in user_paths:
        user_paths = {"path": _get_download_path(dataset), **user_paths}
    files = [file for file in files if file.role not in user_paths]
    files += [RawFile(path=path, role=role) for role, path in user_paths.items()]
    files.sort(key=lambda file: FILE_ROLES.index(file.role))
    urls, checksums = (
        _map_option_to_files(dataset, "url", files),
        _map_option_to_files(dataset, "sha256", files),
    )
    return [
        file.model_copy(
            update={
                "urls": (urls[file.path.name],) if file.path.name in urls else file.urls,
                "sha256": checksums.get(file.path.name),
            }
        )
        for file in files
    ]


def list_raw_paths(dataset: DatasetConfig) -> list[Path]:
    """Every file that `prepare` reads."""
    return [file.path for file in list_raw_files(dataset)]


def _list_published_files(dataset: DatasetConfig, name: str) -> list[RawFile]:
    entry = load_catalog()[name]
    directory = (SAMPLES_DIRECTORY if entry.shipped else dataset.data_dir) / (entry.folder or name)
    return [
        RawFile(path=directory / file.name, role=file.role, urls=file.urls, published=file)
        for file in entry.files
    ]


def _get_download_path(dataset: DatasetConfig) -> Path:
    url = dataset.source.url
    name = PurePosixPath(unquote(urlsplit(url).path)).name if isinstance(url, str) else ""
    if name in ("", ".."):
        raise StudyError(f"Data set {dataset.name!r} needs a `path`, or a `url` of one file.")
    return dataset.data_dir / quote(dataset.name, safe="").replace(".", "%2E") / name


def _map_option_to_files(
    dataset: DatasetConfig, option: str, files: list[RawFile]
) -> dict[str, str]:
    """The `url` or `sha256` of each file name. A single value belongs to the main file."""
    value = getattr(dataset.source, option) or {}
    names = [file.path.name for file in files]
    if isinstance(value, str):
        if value.endswith("/"):
            return {name: value + quote(name) for name in names}
        return {names[0]: value}
    if unknown_names := sorted(set(value) - set(names)):
        raise StudyError(
            f"Data set {dataset.name!r}: `{option}` names {unknown_names[0]!r}, "
            f"but its files are {', '.join(names)}."
        )
    return dict(value)
