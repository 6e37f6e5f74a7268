"""A table has the same fingerprint in every dialect and encoding."""

import csv
import gzip
import io
import random
import zipfile
from datetime import datetime, timedelta

import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from dygbench.datasets.inspection import inspect_file

NODES = ["Zoë", "007", "7", "NA", "Bob Lee", "a;b", "x,y"]
DAYS = [datetime(2020, 3, 1) + timedelta(days=day) for day in range(20)]
DATE_FORMATS = [
    "%Y-%m-%d %H:%M:%S",
    "%Y-%m-%dT%H:%M:%SZ",
    "%d/%m/%Y %H:%M",
    "%m/%d/%y %I:%M %p",
    "%d.%m.%Y %H:%M",
    "%a, %d %b %Y %H:%M:%S +0000",
    "%B %d, %Y %H:%M",
]


def build_tables():
    rng = random.Random(0)

    def sample_value():
        return round(rng.uniform(-5, 3000), 2)

    observations = {(day, node): sample_value() for day in DAYS for node in NODES}
    events = [
        [
            *rng.sample(NODES, 2),
            DAYS[i // 3] + timedelta(hours=13 * (i % 2)),
            abs(sample_value()),
            sample_value(),
        ]
        for i in range(60)
    ]
    return {
        "events": ("events", {}, [["source", "target", "time", "weight", "size"], *events]),
        "snapshots": ("snapshots", {"every": "2D"}, [["src", "dst", "date", "w", "size"], *events]),
        "wide": (
            "series",
            {},
            [["date", *NODES], *([d, *(observations[d, n] for n in NODES)] for d in DAYS)],
        ),
        "dated": (
            "series",
            {},
            [["site", *DAYS], *([n, *(observations[d, n] for d in DAYS)] for n in NODES)],
        ),
        "long": (
            "series",
            {},
            [["time", "node", "speed"], *([*k, v] for k, v in observations.items())],
        ),
    }


TABLES = build_tables()
DIALECTS = st.fixed_dictionaries(
    {
        "delimiter": st.sampled_from(",;\t| "),
        "decimal": st.sampled_from(".,"),
        "dates": st.sampled_from(DATE_FORMATS),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
        "newline": st.sampled_from(["\n", "\r\n", "\r"]),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "title": st.sampled_from([None, "Export of 5 May 2021", "# a comment", "padded"]),
        "case": st.sampled_from([str, str.upper]),
        "blanks": st.booleans(),
        "shuffle": st.integers(0, 3),
        "packing": st.sampled_from([None, "gzip", "zip"]),
    }
)


def serialize_table(rows, dialect):
    def format_cell(cell):
        if isinstance(cell, datetime):
            return cell.strftime(dialect["dates"])
        return str(cell).replace(".", dialect["decimal"]) if isinstance(cell, float) else cell

    header, *body = [[format_cell(cell) for cell in row] for row in rows]
    rng, columns = random.Random(dialect["shuffle"]), list(range(len(header)))
    rng.shuffle(body)
    rng.shuffle(columns)
    rows = [[row[c] for c in columns] for row in [list(map(dialect["case"], header)), *body]]
    if dialect["blanks"]:
        rows[3:3] = [[], [""] * len(header)] if dialect["delimiter"] != " " else [[]]
    file = io.StringIO()
    if dialect["title"] == "padded":
        file.write("Title" + dialect["delimiter"] * (len(header) - 1) + dialect["newline"])
    elif dialect["title"]:
        file.write(dialect["title"] + dialect["newline"] * 2)
    options = {"lineterminator": dialect["newline"], "quoting": dialect["quoting"]}
    csv.writer(file, delimiter=dialect["delimiter"], **options).writerows(rows)
    data = file.getvalue().encode(dialect["encoding"])
    if dialect["packing"] == "zip":
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            archive.writestr("table.csv", data)
        return packed.getvalue()
    return gzip.compress(data) if dialect["packing"] else data


def compute_fingerprint(path, name):
    kind, options, _ = TABLES[name]
    return inspect_file(path, kind, **options).summary["fingerprint"]


@pytest.fixture(scope="module")
def reference_files(tmp_path_factory):
    directory = tmp_path_factory.mktemp("spellings")
    for name, (_, _, rows) in TABLES.items():
        pd.DataFrame(rows).to_csv(directory / name, header=False, index=False)
    return directory, {name: compute_fingerprint(directory / name, name) for name in TABLES}


@pytest.mark.parametrize("name", TABLES)
@settings(max_examples=60, phases=[Phase.generate], deadline=None, derandomize=True, database=None)
@given(dialect=DIALECTS)
def test_read_table_gives_any_dialect_the_reference_fingerprint(reference_files, name, dialect):
    directory, expected = reference_files
    (directory / "variant").write_bytes(serialize_table(TABLES[name][2], dialect))
    assert compute_fingerprint(directory / "variant", name) == expected[name]


@pytest.mark.parametrize("name", ["events", "snapshots", "wide", "long"])
def test_read_table_gives_parquet_and_indexed_csv_the_reference_fingerprint(reference_files, name):
    directory, expected = reference_files
    header, *body = TABLES[name][2]
    frame = pd.DataFrame(body, columns=header)
    frame.to_parquet(directory / "table.parquet")
    frame.to_csv(directory / "indexed.csv")
    assert compute_fingerprint(directory / "table.parquet", name) == expected[name]
    assert compute_fingerprint(directory / "indexed.csv", name) == expected[name]


def test_read_series_gives_all_layouts_one_fingerprint(reference_files):
    assert len({reference_files[1][name] for name in ("wide", "dated", "long")}) == 1
