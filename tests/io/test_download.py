import gzip
import hashlib
import io
import tarfile
import zipfile

import pytest
from helpers.data_files import build_dataset_config

from dygbench.config.catalog import PublishedFile, load_catalog
from dygbench.datasets.loading import load_dataset
from dygbench.errors import DataError
from dygbench.io.download import download_raw_files

TABLE = b"1 2 10\n2 3 20\n3 1 30\n"
GZIP_TABLE = gzip.compress(TABLE)


def compute_sha256(data):
    return hashlib.sha256(data).hexdigest()


def list_saved_files(directory):
    return [path.name for path in directory.rglob("*") if path.is_file() and path.suffix != ".lock"]


@pytest.fixture
def make_catalog_dataset(server, tmp_path, monkeypatch):
    """Returns a factory for a catalog entry of one file on the local server."""

    def create_dataset(urls=("list.gz",), study=None, **file):
        file = PublishedFile(name="list", urls=[server.url + url for url in urls], **file)
        entry = load_catalog()["uci_messages"].model_copy(update={"files": (file,)})
        monkeypatch.setitem(load_catalog(), "local", entry)
        return build_dataset_config(tmp_path, {"name": "local", **(study or {})})

    return create_dataset


@pytest.mark.parametrize(
    ("response", "cause", "request_count"),
    [
        (403, "403", 1),
        (503, "503", 3),
        (b"\n<!DOCTYPE html><p>Sign in", "HTML or XML page", 1),
        (b"", "empty file", 1),
        ((TABLE[:14], len(TABLE)), "IncompleteRead", 3),
        (GZIP_TABLE[:20], "cannot be read", 1),
    ],
)
def test_download_leaves_no_file_after_failure(
    server, make_catalog_dataset, tmp_path, response, cause, request_count
):
    server.responses["list.gz"] = [response]
    with pytest.raises(DataError, match=cause) as failure:
        download_raw_files(make_catalog_dataset())
    assert server.url + "list.gz" in str(failure.value)
    assert str(tmp_path / "data/local/list") in str(failure.value)
    assert (list_saved_files(tmp_path), len(server.requested_names)) == ([], request_count)


def test_download_retries_then_tries_mirrors_and_skips_existing_file(server, make_catalog_dataset):
    server.responses |= {"wrong": [b"1 2 3"], "flaky": [500, (b"1", 9), GZIP_TABLE]}
    dataset = make_catalog_dataset(["gone", "wrong", "flaky"], sha256=compute_sha256(TABLE))
    download_raw_files(dataset)
    download_raw_files(dataset)
    assert server.requested_names == ["gone", "wrong", "flaky", "flaky", "flaky"]
    assert load_dataset(dataset).official


def test_load_dataset_is_not_official_with_other_content_or_options(server, make_catalog_dataset):
    server.responses["list.gz"] = [GZIP_TABLE]
    with pytest.raises(DataError, match=compute_sha256(TABLE)):
        download_raw_files(make_catalog_dataset(sha256="0" * 64))
    accepted = make_catalog_dataset(sha256="0" * 64, study={"sha256": compute_sha256(TABLE)})
    download_raw_files(accepted)
    assert not load_dataset(accepted).official
    assert load_dataset(make_catalog_dataset(sha256=compute_sha256(TABLE))).official
    assert not load_dataset(
        make_catalog_dataset(sha256=compute_sha256(TABLE), study={"first": 2})
    ).official


def test_is_published_requires_publisher_url_without_checksum(
    server, make_catalog_dataset, tmp_path
):
    server.responses |= {"list.gz": [GZIP_TABLE], "list": [TABLE]}
    download_raw_files(make_catalog_dataset())
    assert load_dataset(make_catalog_dataset()).official
    (tmp_path / "data/local/list").unlink()
    download_raw_files(make_catalog_dataset(study={"url": server.url}))
    assert not load_dataset(make_catalog_dataset()).official


def test_download_uses_url_and_sha256_options(server, tmp_path):
    server.responses["my list.gz"] = [GZIP_TABLE]
    entry = {"name": "..", "kind": "events", "url": server.url + "my%20list.gz"}
    download_raw_files(
        dataset := build_dataset_config(tmp_path, {**entry, "sha256": compute_sha256(GZIP_TABLE)})
    )
    assert load_dataset(dataset).checksums == {"my list.gz": compute_sha256(GZIP_TABLE)}
    assert list_saved_files(tmp_path / "data") == ["my list.gz"]
    with pytest.raises(DataError, match="not the study's"):
        load_dataset(build_dataset_config(tmp_path, {**entry, "sha256": "0" * 64}))


@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_download_ignores_member_paths_of_archive(server, make_catalog_dataset, tmp_path, kind):
    buffer, content = io.BytesIO(), {"../../list": TABLE, "../readme.html": b"<html>"}
    with (
        zipfile.ZipFile(buffer, "w")
        if kind == "zip"
        else tarfile.open(None, "w:gz", buffer) as archive
    ):
        for name, data in content.items():
            if kind == "zip":
                archive.writestr(name, data)
            else:
                member = tarfile.TarInfo(name)
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
    server.responses["list.gz"] = [buffer.getvalue()]
    download_raw_files(make_catalog_dataset(wrapped=True, sha256=compute_sha256(TABLE)))
    assert list_saved_files(tmp_path) == ["list"]
    assert (tmp_path / "data/local/list").read_bytes() == TABLE


@pytest.mark.parametrize("checksummed", [TABLE, GZIP_TABLE], ids=["content", "file"])
def test_download_accepts_catalog_checksum_of_content_or_file(
    server, make_catalog_dataset, checksummed
):
    server.responses["list.gz"] = [GZIP_TABLE]
    download_raw_files(dataset := make_catalog_dataset(sha256=compute_sha256(checksummed)))
    assert load_dataset(dataset).official
