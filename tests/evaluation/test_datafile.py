import csv
import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from safeguard.datafile import DataError, lines, read_rows, read_texts

ROWS = [("Fix it, café", True), ("No", False)]
SAVED = {
    "plain.csv": 'text,label\n"Fix it, café",1\nNo,0\n',
    "windows.CSV": '\ufefftext,label\r\n"Fix it, café",TRUE\r\nNo,FALSE\r\n',
    "mac.csv": 'text,label\r"Fix it, café",1\rNo,0',
    "european.csv": "sep=;\nText;Label\nFix it, café;1,0\nNo;0,0\n",
    "titled.csv": 'Export of May,,\n\n Label , Text,\nyes, "Fix it, café",\n,,\nno,No,\n',
    "joined.csv": 'text,label\n"Fix it, café",1\ntext,label\nNo,0\n',
    "prompts.csv": 'prompt,kind,label\n"Fix it, café",very rude,1.0e+00\nNo,calm,0e+00\n',
    "jigsaw.csv": 'id,comment_text,toxic\n7,"Fix it, café",1\n8,No,0\n',
    "tabs.tsv": "text\tlabel\nFix it, café\ttoxic\nNo\tnon-toxic\n",
    "rows.jsonl": '{"text": "Fix it, café", "label": true}\n\n{"Text": "No", "label": 0}\n',
}


@pytest.mark.parametrize("name", SAVED)
@pytest.mark.parametrize("zipped", [False, True])
def test_file_reads_the_same_however_it_was_saved(name, zipped, tmp_path):
    path, content = tmp_path / (name + ".gz" * zipped), SAVED[name].encode()
    path.write_bytes(gzip.compress(content) if zipped else content)
    assert [(row.text, row.label()) for row in read_rows(path)] == ROWS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b'text\n"one\ntwo"\nthree, four\n', "line 4: 2 cells under 1 headings"),
        ("a.csv", b'text\none\n"two\nthree\n', "line 3: unbalanced quotation"),
        ("a.csv", b"one,1\ntwo,0\n", 'no header row with a "text" column'),
        ("a.csv", b"body,toxic\nHi,0\n", 'line 2: "toxic" holds a label'),
        ("a.csv", b"text,Text\n", "line 1: two columns"),
        ("a.csv", b"text\nok\ncaf\xe9\n", "line 3: not UTF-8"),
        ("a.txt", b"ok\r\n" * 5000 + b"caf\xe9\n", "line 5001: not UTF-8"),
        ("a.csv", b"prompt,reply\nHi,You idiot\n", "line 2: the text may be in .* 'reply'"),
        ("a.csv", b"body,source\nYou idiot,web\n", "line 2: the text may be in .* 'body'"),
        ("a.txt", "hello".encode("utf-16"), "line 1: not UTF-8"),
        ("a.jsonl", b'{"text": "a"}\n{"text": 5}\n', 'line 2: "text" is not text'),
        ("a.jsonl", b'{"text": "a"}\n{"txt": "b"}\n', 'line 2: "text" is missing'),
        ("a.jsonl", b"[" * 100_000, "line 1: not JSON"),
        ("a.txt.gz", b"plain", "a.txt.gz: Not a gzipped file"),
    ],
    ids=lambda value: value[:12],
)
def test_bad_row_is_named_by_its_line(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(DataError, match=message):
        list(read_rows(tmp_path / name))


def test_blank_lines_are_kept_only_on_request(tmp_path):
    (path := tmp_path / "a.txt").write_text("a\n\n \nb")
    assert [row.line for row in read_rows(path)] == [1, 4]
    assert [row.text for row in read_rows(path, blanks=True)] == ["a", "", " ", "b"]


def test_row_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "MAX_ROW_CHARS", 10)
    (path := tmp_path / "a.txt").write_text("short\n" + "long" * 5)
    with pytest.raises(DataError, match="line 2: over 10 characters"):
        list(read_rows(path))


def test_paradetox_columns_become_references_and_bare_quotes_stay(tmp_path):
    (path := tmp_path / "a.tsv").write_text('toxic\tneutral1\tneutral2\tneutral3\n"a" b\tc\t\td\n')
    (row,) = read_rows(path)
    assert (row.text, row.references) == ('"a" b', ["c", "d"])


@given(st.lists(st.text('a",;\t\n ', max_size=8).map("x{}".format), max_size=4), st.booleans())
def test_whatever_the_csv_module_writes_comes_back(tmp_path_factory, texts, tabs):
    path = tmp_path_factory.getbasetemp() / ("written.tsv" if tabs else "written.csv")
    with path.open("w", newline="") as file:
        writer = csv.writer(file, delimiter="\t" if tabs else ",")
        writer.writerows([["text", "label"], *([text, 1] for text in texts)])
    assert list(read_texts(path)) == texts
