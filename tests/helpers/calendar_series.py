"""A two-node series file with given times."""

from helpers.data_files import make_user_dataset, write_table

ZONE = "America/New_York"


def write_series(directory, times, values, **options):
    rows = [("time", "a", "b"), *((t, v, v + 0.5) for t, v in zip(times, values, strict=True))]
    edges = write_table(directory, "edges.csv", "source,target\na,b\n")
    return make_user_dataset(
        write_table(directory, "series.csv", rows), "series", edges=edges, **options
    )
