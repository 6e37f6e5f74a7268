import uuid

import pyarrow as pa
import pyarrow.parquet as pq
from helpers.data_files import make_user_dataset

from dygbench.datasets.loading import load_dataset


def test_read_parquet_reads_uuids_as_text_and_records_other_bytes(tmp_path):
    ids = [uuid.UUID(int=2**127 + 255 * index) for index in range(3)]
    columns = {
        "source": pa.array([ids[0].bytes, ids[1].bytes, None], pa.uuid()),
        "target": [str(ids[1]), str(ids[2]), str(ids[0])],
        "time": [1, 2, 3],
        "digest": pa.array([b"\xff\xfe"] * 3, pa.binary(2)),
        "vector": [[1.0]] * 3,
    }
    pq.write_table(pa.table(columns), path := tmp_path / "e.parquet", row_group_size=2)
    loaded = load_dataset(make_user_dataset(path, skip_incomplete=True))
    assert sorted(loaded.graph.node_ids) == [str(value) for value in ids]
    roles = loaded.columns["e.parquet"]
    assert roles["digest"] == roles["vector"] == "unused: neither text nor numbers"
