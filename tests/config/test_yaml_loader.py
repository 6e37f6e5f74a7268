import pytest

from dygbench.config.yaml_loader import read_yaml_document
from dygbench.errors import StudyError

STUDY = "name: Montréal\ndatasets:\n  - bixi\nmodels: [tgcn]\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_read_yaml_document_decodes_unicode_encodings(tmp_path, encoding):
    (path := tmp_path / "study.yaml").write_text(STUDY, encoding, newline="\r\n")
    assert read_yaml_document(path) == {
        "name": "Montréal",
        "datasets": ["bixi"],
        "models": ["tgcn"],
    }


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (STUDY.encode("cp1252"), "Save it as UTF-8"),
        (STUDY.replace("name: ", "name:\xa0").encode(), "Line 1 has a no-break space"),
        (STUDY.replace("  - ", "\t- ").encode(), "Line 3 has a tab"),
        (f"```yaml\n{STUDY}```\n".encode(), "Line 1 has a Markdown code fence"),
    ],
)
def test_read_yaml_document_names_cause_of_invalid_yaml(tmp_path, content, cause):
    (path := tmp_path / "study.yaml").write_bytes(content)
    with pytest.raises(StudyError, match=cause):
        read_yaml_document(path)
