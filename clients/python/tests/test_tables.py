import pytest
import xlsxwriter

from semcache.cli.console import InputError
from semcache.cli.tables import Row, TableReader
from semcache.cli.wordings import split_wordings

ROWS = [("Is it 5, or 6?", 'Say "five".'), ("怎么退货？", "寄回即可")]


def read_faq(tmp_path, content, **options):
    path = tmp_path / "faq"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return [
        (row["question"], row["answer"])
        for row in TableReader(path, ["question", "answer"], **options).read_rows()
    ]


@pytest.mark.parametrize(
    "content",
    [
        'question,answer\n"Is it 5, or 6?","Say ""five""."\n怎么退货？,寄回即可\n',
        "\ufeffFAQ, spring;;\r\n;;\r\n Answer ;ＱＵＥＳＴＩＯＮ;\r\n"
        'Say "five".;Is it 5, or 6?;\r\n;;\r\n寄回即可;怎么退货？',
        '问题\t答案\rIs it 5, or 6?\t"Say ""five""."\r\r问题\t答案\r怎么退货？\t寄回即可\r',
        '{"Question": "Is it 5, or 6?", "answer": "Say \\"five\\"."}\n\n'
        '{"a": "寄回即可", "q": "怎么退货？"}\n',
    ],
)
def test_reader_accepts_common_file_variants(tmp_path, content):
    assert read_faq(tmp_path, content) == ROWS


def test_literal_quote_in_tsv_does_not_merge_rows(tmp_path):
    assert read_faq(tmp_path, 'q\ta\n"Hi\tone\nIs it 5"\ttwo\n') == [('"Hi', "one"), ('Is it 5"', "two")]


def test_reader_uses_given_columns_and_encoding(tmp_path):
    content = "怎么退货？;寄回即可".encode("gb18030")
    assert read_faq(tmp_path, content, columns=["question", "answer"], encoding="gb18030") == ROWS[1:]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("question,answer\nIs it 5, or 6?,Five\n", "line 2: 3 cells"),
        ("question,answer\nWhy?,Because\nHow?,\n", "line 3: no answer"),
        ('question,answer\n"Why?,Because\n', "line 2: .*quotes"),
        ("Why?,Because\n", "--columns"),
        ("question,answer\n", "no rows"),
        ('{"q": "a", "a": "b"}\n{"q": \n', "not JSON"),
        ("question,answer\nWhy?,Café".encode("utf-16"), "--encoding"),
    ],
)
def test_reader_error_names_line_and_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_faq(tmp_path, content)


def test_row_parses_booleans():
    assert [Row("", {"c": text}).parse_bool("c") for text in ("TRUE", "１", "1.0", "No", "0,0")] == [
        1,
        1,
        1,
        0,
        0,
    ]
    with pytest.raises(InputError, match="write 1 or 0"):
        Row("", {"c": "0.5"}).parse_bool("c")


def test_row_parses_counts():
    assert {Row("", {"c": text}).parse_count("c") for text in ("1200", "1,200", "1 200", "1200.0")} == {1200}


def test_tsv_cell_can_span_lines_or_contain_a_tab(tmp_path):
    content = 'q\ta\nHow?\t"One.\n""Two.""\n"\nWhy?\t"A\tB"\n'
    assert read_faq(tmp_path, content) == [("How?", 'One.\n"Two."'), ("Why?", "A\tB")]


@pytest.mark.parametrize("header", ['"notes, old";question;answer', "a|b;question;answer"])
def test_punctuation_in_another_column_name_is_not_the_delimiter(tmp_path, header):
    assert read_faq(tmp_path, f"{header}\nx;Why, then?;Because\n") == [("Why, then?", "Because")]


def test_title_that_names_a_column_is_not_the_header(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text("Questions\nid,question\n1,Why?\n")
    assert [row.cells for row in TableReader(path, ["question"]).read_rows()] == [{"question": "Why?"}]


def test_default_columns_apply_to_a_headerless_file_unless_it_is_csv(tmp_path):
    def read_log(filename):
        (tmp_path / filename).write_text("Why, then?\treason\nHow?\n")
        columns = ["question", "intent"]
        return TableReader(tmp_path / filename, columns[:1], columns[1:], default_columns=columns).read_rows()

    expected = [{"question": "Why, then?", "intent": "reason"}, {"question": "How?"}]
    assert [row.cells for row in read_log("log.txt")] == expected
    with pytest.raises(InputError, match="no header"):
        read_log("log.csv")


@pytest.mark.parametrize(
    "separator", ["\n", "\r\n", "|", " || ", "｜", ";", "; ", "；", "##", ";\n", "，", "\n\n"]
)
def test_wordings_split_at_separators_but_not_at_their_own_commas(separator):
    wordings = ["Hi, where is it?", "微信、支付宝能用吗，要手续费吗？", "is C# 1/2 off?"]
    assert split_wordings(separator.join(wordings)) == wordings


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("退货|退款；换货\n维修##保修;", ["退货", "退款", "换货", "维修", "保修"]),
        ("I paid; where is it?\nTrack it", ["I paid; where is it?", "Track it"]),
        ("1. Where?\n2、When?\n- How?", ["Where?", "When?", "How?"]),
        ("1.5 GB enough?|2.5 GB enough?", ["1.5 GB enough?", "2.5 GB enough?"]),
        ('["a|b", "c; d"]', ["a|b", "c; d"]),
        ("[VIP] How?", ["[VIP] How?"]),
        ("Lost it? What now?", ["Lost it? What now?"]),
        ("404", ["404"]),
        ("N/A", []),
        ("-", []),
    ],
)
def test_wordings_accept_lists_and_mixed_separators(cell, expected):
    assert split_wordings(cell) == expected


def test_workbook_reader_handles_titles_merges_numbers_and_sheets(tmp_path, capsys):
    path = tmp_path / "faq.xlsx"
    with xlsxwriter.Workbook(path) as workbook:
        workbook.add_worksheet("Notes").write("A1", "Read this first")
        sheet = workbook.add_worksheet("售后")
        sheet.merge_range("B2:E2", "问题")
        sheet.write_row("B4", ["标准问题（必填）", "答案"])
        sheet.merge_range("D4:E4", "相似问法")
        sheet.merge_range("B5:E5", "A section title")
        sheet.write_row("B6", ["客服电话？", 4008123123, "电话多少", "热线"])
        sheet.write_column("B8", ["怎么退货？", 404])
        sheet.merge_range("C8:C9", "寄回即可")
        sheet = workbook.add_worksheet("Other")
        sheet.write_row("A1", ["answer", "question"])
        sheet.write_row("A2", [0.1 + 0.2, "Fee?"])
        sheet = workbook.add_worksheet("Old")
        sheet.write_row("A1", ["question", "answer"])
        sheet.write_row("A2", ["Hidden?", "Yes"])
        sheet.hide()
        workbook.add_worksheet("Empty")

    def read_rows(*sheet_names):
        return TableReader(
            path, ["question", "answer"], ["alternatives"], sheet_names=sheet_names
        ).read_rows()

    rows = read_rows()
    assert [(row["question"], row["answer"], row.alternative_cells, row.merged_columns) for row in rows] == [
        ("客服电话？", "4008123123", ["电话多少", "热线"], set()),
        ("怎么退货？", "寄回即可", [], set()),
        ("404", "寄回即可", [], {"answer"}),
        ("Fee?", "0.3", [], set()),
    ]
    assert rows[1].location.endswith("sheet '售后', row 8")
    assert capsys.readouterr().err.startswith("skipped sheet 'Notes'")
    assert [row["question"] for row in read_rows("Old")] == ["Hidden?"]
    for name, message in ("Notes", "no header"), ("Missing", "has no sheet"), ("Empty", "no rows"):
        with pytest.raises(InputError, match=message):
            read_rows(name)


@pytest.mark.parametrize("content", [b"", b"question,answer\n", b"PK\x03\x04 truncated"])
def test_invalid_workbook_is_an_input_error(tmp_path, content):
    (tmp_path / "faq.xlsx").write_bytes(content)
    with pytest.raises(InputError, match="cannot be read as a workbook"):
        TableReader(tmp_path / "faq.xlsx", ["question"]).read_rows()
