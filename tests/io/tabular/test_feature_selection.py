from helpers.data_files import read_graph, write_table

from dygbench.datasets.inspection import inspect_file


def test_take_features_excludes_outcomes_and_row_numbers(tmp_path):
    header = ",source,target,time,amount,label,is_fraud,end_time,eventId,comment\n"
    path = write_table(
        tmp_path, "e.csv", header + "0,a,b,1,$2.50,1,1,9,77,hi\n1,b,a,2,$4,0,0,9,78,ho\n"
    )
    assert read_graph(path).features.tolist() == [[2.5], [4]]
    assert read_graph(path, columns={"features": ["label"]}).features.tolist() == [[1], [0]]
    assert "label, is_fraud (named like an outcome)" in inspect_file(path, "events").to_text()
