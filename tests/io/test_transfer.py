"""Responses that are not the data, for a user's `url` and for a catalog file."""

import gzip
import hashlib
import io
import json
import lzma
import random
import tarfile
import time
import zipfile
import zlib
from email.utils import formatdate
from types import SimpleNamespace

import pytest
from helpers.data_files import build_dataset_config

from dygbench.config.catalog import PublishedFile, list_raw_files, list_raw_paths, load_catalog
from dygbench.datasets.loading import load_dataset
from dygbench.errors import DataError
from dygbench.io import transfer
from dygbench.io.download import download_raw_files
from dygbench.io.provenance import record_download_checksum

EVENTS = b"".join(b"%d,%d,%d\n" % (i % 7, i % 11 + 3, 1000 + i * i) for i in range(400))
GZIP_EVENTS = gzip.compress(EVENTS)
GZIP_ENCODING = "Content-Encoding: gzip"
CHUNKED = "Transfer-Encoding: chunked"


def build_response(body, *headers, status=200):
    head = "\r\n".join([f"HTTP/1.1 {status} Reason", "Connection: close", *headers, "", ""])
    return lambda _: head.encode() + body


def encode_chunks(body):
    chunks = [body[start : start + 500] for start in range(0, len(body), 500)]
    return b"".join(b"%x\r\n%s\r\n" % (len(chunk), chunk) for chunk in [*chunks, b""])


def build_archive(mode):
    buffer = io.BytesIO()
    if mode == "zip":
        with zipfile.ZipFile(buffer, "w") as archive:
            archive.writestr("a.csv", EVENTS)
        return buffer.getvalue()
    with tarfile.open(None, mode, buffer) as archive:
        for name in ("a.csv", "b.csv"):
            member = tarfile.TarInfo(name)
            member.size = len(EVENTS)
            archive.addfile(member, io.BytesIO(EVENTS))
    return buffer.getvalue()


@pytest.fixture(params=["user", "catalog"])
def serve(request, server, tmp_path, monkeypatch):
    """Returns a data set of one file, for which the server gives `responses` in turn."""

    def create_dataset(*responses, name="events.csv", **options):
        server.responses[name] = list(responses)
        url = server.url + name
        if request.param == "user":
            return build_dataset_config(
                tmp_path, {"name": "local", "kind": "events", "url": url, **options}
            )
        files = (PublishedFile(name=name, urls=[url]),)
        entry = load_catalog()["uci_messages"].model_copy(update={"files": files})
        monkeypatch.setitem(load_catalog(), "local", entry)
        return build_dataset_config(tmp_path, {"name": "local", **options})

    return create_dataset


@pytest.fixture
def delays(monkeypatch):
    recorded = []
    monkeypatch.setattr(transfer, "time", SimpleNamespace(sleep=recorded.append))
    return recorded


def assert_refused(dataset, cause):
    with pytest.raises(DataError, match=cause):
        download_raw_files(dataset)
    assert [
        path for path in list_raw_paths(dataset)[0].parent.iterdir() if path.suffix != ".lock"
    ] == []


def assert_saved(dataset, expected):
    download_raw_files(dataset)
    assert list_raw_paths(dataset)[0].read_bytes() == expected


def save_unverified(dataset, content):
    """Leave `content` as version 0.1.0 left an accepted download."""
    [file] = list_raw_files(dataset)
    file.path.parent.mkdir(parents=True, exist_ok=True)
    file.path.write_bytes(content)
    record_download_checksum(file, file.urls[0])
    return file.path


ERROR_BODIES = {
    "JSON message": [
        b'{"message": "API rate limit exceeded", "status": 403}',
        b'{\n "errors": [{"code": 4}, {"code": 5}]\n}\n',
        b'[{"message": "Expired", "code": 7}]',
        b'{"status": "pending", "retry": 30, "files": []}',
    ],
    "HTML or XML page": [
        b"<!-- generated -->\n<html>\n<p>Sign in",
        b"<head>\n<title>Moved</title>",
        b"\xef\xbb\xbf\r\n<BODY>\nDenied",
        b'<meta http-equiv="refresh" content="0">\n<a href=x>',
        b"<Error>\n<Code>AccessDenied</Code></Error>",
        b"Warning: no such file\n<html>\n<body>",
        b"\n" * 3000 + b"<div>\nQuota</div>",
        "<html>\n<p>Sign in".encode("utf-16"),
    ],
    "one-line message": [b"404: Not Found\n", b'"Forbidden"', b"null"],
    "Git LFS pointer": [b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"],
}


@pytest.mark.parametrize("name", ["events.csv", "events.json"])
@pytest.mark.parametrize("cause", ERROR_BODIES)
def test_download_refuses_error_body_with_status_200(serve, cause, name):
    for body in ERROR_BODIES[cause]:
        assert_refused(serve(body, name=name), cause)


def test_download_refuses_json_for_a_csv_file(serve):
    for document in ({"sizes": [1, 2, 3]}, {"content": "QUJD" * 30_000}):
        assert_refused(serve(json.dumps(document).encode()), "JSON message")


@pytest.mark.parametrize("step_count", [2, 20_000])
def test_download_accepts_json_data_only_if_complete(serve, step_count):
    body = json.dumps({"edges": [[0, 1]], "error": None, "FX": [[0.5, 1]] * step_count}).encode()
    assert_refused(serve(body[:-4], name="signal.json"), "truncated or invalid JSON")
    assert_saved(serve(body, name="signal.json"), body)


@pytest.mark.parametrize(
    "body",
    [
        b"<FROM>,<TO>,<TIME>\n1,2,3\n",
        b"<http://a.example/x/> <Paris> 1\n</m/01> <Rome> 2\n",
        b"[from],[to],[time]\n1,2,3\n",
        b"{3F25-04E0},{9A0C-0305},1\n{9A0C-0305},{3F25-04E0},2\n",
        b'from,to,time,text\n1,2,3,"Hello\n<html><p>there</p></html>"\n',
        b"1,2,3\r2,3,4\r",
        "from,to,time\n1,2,3\n".encode("utf-16"),
    ],
)
def test_download_accepts_table_that_resembles_markup_or_json(serve, body):
    assert_saved(serve(build_response(body, "Content-Type: text/html")), body)


def test_download_accepts_any_content_that_matches_sha256(serve):
    body = b"<p>,<q>,<time>\n1,2,3\n"
    assert_saved(serve(body, sha256=hashlib.sha256(body).hexdigest()), body)


@pytest.mark.parametrize(
    ("status", "request_count"), [(202, 3), (203, 1), (204, 1), (206, 1), (300, 1), (304, 1)]
)
def test_download_refuses_status_other_than_200(serve, server, status, request_count):
    assert_refused(serve(build_response(EVENTS, status=status)), f"HTTP status is {status}")
    assert len(server.requested_names) == request_count


def test_download_follows_redirect(serve, server):
    server.responses["moved"] = [EVENTS]
    assert_saved(serve(build_response(b"", f"Location: {server.url}moved", status=302)), EVENTS)


FRAMINGS = {
    "length": lambda size: build_response(EVENTS[:size], f"Content-Length: {len(EVENTS)}"),
    "chunked": lambda size: build_response(encode_chunks(EVENTS)[:size], CHUNKED),
    "gzip": lambda size: build_response(GZIP_EVENTS[:size], GZIP_ENCODING),
    "gzip_length": lambda size: build_response(
        GZIP_EVENTS[:size], GZIP_ENCODING, f"Content-Length: {len(GZIP_EVENTS[:size])}"
    ),
    "gzip_chunked": lambda size: build_response(
        encode_chunks(GZIP_EVENTS[:size]), GZIP_ENCODING, CHUNKED
    ),
}


@pytest.mark.parametrize("framing", FRAMINGS)
def test_download_refuses_truncated_body_and_retries(serve, framing):
    respond = FRAMINGS[framing]
    for size in [-6, *random.Random(0).sample(range(1, len(GZIP_EVENTS)), 4)]:
        assert_refused(serve(respond(size)), "transfer failed|body is truncated")
    assert_saved(serve(respond(900), respond(None)), EVENTS)


def test_download_requests_only_gzip_encoding(serve):
    def respond(headers):
        assert headers["Accept-Encoding"] == "gzip"
        return build_response(zlib.compress(EVENTS)[:900], "Content-Encoding: deflate")(headers)

    assert_refused(serve(respond), "Content-Encoding is 'deflate'")


@pytest.mark.parametrize("mode", ["gz", "xz", "zip", "w", "w:gz"])
def test_download_refuses_truncated_archive(serve, mode):
    archive = {"gz": GZIP_EVENTS, "xz": lzma.compress(EVENTS)}.get(mode) or build_archive(mode)
    sizes = random.Random(0).sample(range(1, len(archive) // 2), 6)
    if mode == "w":
        sizes.append(archive.index(b"b.csv"))  # between two members
    for size in sizes:
        assert_refused(serve(archive[:size]), "cannot be read|truncated tar")
    assert_saved(serve(archive), archive)


def test_download_refuses_truncated_parquet(serve):
    assert_refused(serve(b"PAR1\x15\x04\x15\x00"), "truncated Parquet")


@pytest.mark.parametrize("status", [202, 403, 429, 503])
def test_download_waits_for_retry_after_seconds(serve, delays, status):
    assert_saved(serve(build_response(b"", "Retry-After: 300", status=status), EVENTS), EVENTS)
    assert delays == [300]


def test_download_waits_for_retry_after_date(serve, delays, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1_800_000_000)
    future, past = (
        build_response(b"", f"Retry-After: {formatdate(seconds, usegmt=True)}", status=429)
        for seconds in (1_800_000_120, 1_700_000_000)
    )
    assert_saved(serve(future, past, EVENTS), EVENTS)
    assert delays == [120, 0]


def test_download_uses_default_delay_for_invalid_retry_after(serve, delays, monkeypatch):
    monkeypatch.setattr(transfer, "RETRY_DELAYS", (1, 4))
    assert_refused(serve(build_response(b"", "Retry-After: soon", status=503)), "503")
    assert delays == [1, 4]


def test_download_fails_at_once_if_retry_after_exceeds_limit(serve, delays):
    dataset = serve(build_response(b"", "Retry-After: 301", status=429), EVENTS)
    assert_refused(dataset, "Retry-After: 301` exceeds the limit of 300 s")
    assert delays == []


@pytest.mark.parametrize("cause", ERROR_BODIES)
def test_load_dataset_names_saved_error_body_and_keeps_it(serve, cause):
    dataset = serve(EVENTS)
    for body in ERROR_BODIES[cause]:
        path = save_unverified(dataset, body)
        with pytest.raises(DataError, match=f"{cause}.*Move or delete it"):
            load_dataset(dataset)
        assert path.read_bytes() == body


def test_download_names_saved_truncated_file_and_keeps_it(serve):
    path = save_unverified(dataset := serve(EVENTS), EVENTS[:2001])
    with pytest.raises(DataError, match=f"the first 2,001 of the {len(EVENTS):,} bytes"):
        download_raw_files(dataset)
    assert_saved(serve(EVENTS, sha256=hashlib.sha256(EVENTS[:2001]).hexdigest()), EVENTS[:2001])
    path.unlink()
    assert_saved(dataset, EVENTS)


@pytest.mark.parametrize("remote", [EVENTS[:-1], b"9,9,9\n" + EVENTS], ids=["same", "changed"])
def test_download_compares_saved_file_without_final_newline_once(serve, server, remote):
    save_unverified(dataset := serve(remote), EVENTS[:-1])
    for _ in range(2):
        assert_saved(dataset, EVENTS[:-1])
    assert len(server.requested_names) == 1


def test_download_does_not_compare_file_that_it_verified(serve, server):
    for _ in range(2):
        assert_saved(serve(EVENTS[:-1]), EVENTS[:-1])
    assert len(server.requested_names) == 1


def test_download_warns_if_saved_file_cannot_be_compared(serve, caplog):
    save_unverified(dataset := serve(404), EVENTS[:-1])
    assert_saved(dataset, EVENTS[:-1])
    assert "may be a truncated download" in caplog.text


def test_download_sends_no_request_for_catalog_file_saved_by_user(server, tmp_path):
    dataset = build_dataset_config(tmp_path, {"name": "contact"})
    [path] = list_raw_paths(dataset)
    path.parent.mkdir(parents=True)
    path.write_bytes(EVENTS[:-1])
    assert_saved(dataset, EVENTS[:-1])  # `server` fails a request to the catalogue's URL
