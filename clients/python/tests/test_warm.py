"""`semcache warm`: wordings, groups and `--sync`."""

import re

import pytest
import xlsxwriter

from semcache import Cache
from semcache.disk import Archiver
from support import embed_text, generate_question

pytest_plugins = ["cli_support"]

HEADER = ("question", "answer", "alternatives")
Q = [generate_question(seed) for seed in range(8)]


@pytest.fixture
def warm_faq(run_cli):
    def run_warm(rows, *options, filename="faq.tsv", header=HEADER):
        return run_cli("warm", filename, *options, rows=[header, *rows], filename=filename)

    return run_warm


def get_groups(cache):
    return {entry[b"question"].decode(): entry[b"group"] for page in cache.scan() for entry in page}


def write_workbook(path, **sheets):
    with xlsxwriter.Workbook(path) as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)


def test_wordings_share_a_group_whose_name_survives_edits(warm_faq, cache):
    header = ("问题", "答案", "相似问法1", "相似问法2")
    rows = [(Q[0], "a", f"{Q[1]}|{Q[0].lower()}", Q[2]), ("", "", Q[3]), (Q[4], "b")]
    assert warm_faq(rows, header=header) == (0, f"pinned 2 answers in {cache.key}, with 5 wordings\n")
    groups = get_groups(cache)
    assert [groups[question] == groups[Q[0]] for question in Q[:5]] == [True] * 4 + [False]
    warm_faq([(Q[4], "b"), (Q[0], "new", Q[1])], "--sync")
    assert get_groups(cache) == {question: groups[question] for question in (Q[0], Q[1], Q[4])}
    assert cache.get(Q[1]).text == "new"


def test_wording_with_two_answers_is_rejected_before_any_put(warm_faq, cache):
    status, output = warm_faq([(Q[0], "a", Q[2]), (Q[1], "b", Q[2])])
    assert (status, Q[2] in output, cache.info()["entries"]) == (2, True, 0)


def test_ids_of_two_files_do_not_share_a_group(warm_faq, cache):
    header = ("id", "question", "answer")
    warm_faq([(1, Q[0], "a"), (1, Q[1], "a")], "--name", "shop", header=header)
    warm_faq([(1, Q[2], "b")], filename="other.tsv", header=header)
    groups = get_groups(cache)
    assert groups[Q[0]] == groups[Q[1]] == b"faq:shop:1" != groups[Q[2]]


def test_group_column_with_different_answers_needs_the_option(warm_faq, cache):
    rows, header = [(Q[0], "a", "billing"), (Q[1], "b", "billing")], ("question", "answer", "group")
    assert "ignored the group column" in warm_faq(rows, header=header)[1]
    assert cache.info()["groups"] == 2
    warm_faq(rows, "--group-column", "group", header=header)
    assert set(get_groups(cache).values()) == {b"billing"}


def test_merged_answer_cell_makes_one_group(run_cli, cache, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "faq.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_column("A1", ["question", *Q[:3]])
        sheet.write("B1", "answer")
        sheet.merge_range("B2:B3", "a")
        sheet.write("B4", 0.1, workbook.add_format({"num_format": "0%"}))
    assert "row 4: the answer is stored as 0.1" in run_cli("warm", "faq.xlsx")[1]
    groups = get_groups(cache)
    assert groups[Q[0]] == groups[Q[1]] != groups[Q[2]]


def test_removed_rows_are_reported_and_then_synced(warm_faq, cache):
    warm_faq([(Q[0], "a", Q[1]), (Q[2], "b"), (Q[3], "c")])
    rows = [(Q[0].upper(), "a"), (Q[4], "b")]
    assert re.search("3 wordings are no longer in the file.*--sync", warm_faq(rows)[1])
    assert cache.info()["pinned"] == 5
    assert "removed 3 wordings" in warm_faq(rows, "--sync")[1]
    assert set(get_groups(cache)) == {Q[0].upper(), Q[4]}


def test_sync_keeps_entries_that_the_faq_did_not_store(warm_faq, cache):
    scope = ("--scope", "tenant=a")
    warm_faq([(Q[0], "a"), (Q[1], "removed"), (Q[2], "replaced")], *scope)
    warm_faq([(Q[3], "other file")], *scope, filename="other.tsv")
    warm_faq([(Q[4], "other directory")], *scope, filename="other/faq.tsv")
    warm_faq([(Q[5], "other scope")], "--scope", "tenant=b")
    warm_faq([(Q[6], "narrower scope")], *scope, "--scope", "model=m")
    cache.put(Q[2], "the application's correction", scope={"tenant": "a"}, pin=True)
    cache.put(Q[7], "the application's", scope={"tenant": "a"}, group=f"faq:{Q[1]}")
    assert "removed 1 wordings" in warm_faq([(Q[0], "a")], *scope, "--sync")[1]
    assert set(get_groups(cache)) == set(Q) - {Q[1]}


def test_sync_covers_the_scopes_of_a_scope_column(warm_faq, cache):
    options, header = ("--scope-column", "tenant", "--sync"), ("question", "answer", "tenant")
    warm_faq([(Q[0], "a", "x"), (Q[0], "b", "y")], *options, header=header)
    warm_faq([(Q[0], "a", "x")], *options, header=header)
    assert (cache.info()["entries"], cache.get(Q[0], scope={"tenant": "x"}).text) == (1, "a")


def test_renamed_file_is_told_its_previous_name(warm_faq, cache):
    warm_faq([(Q[0], "a"), (Q[1], "b")])
    output = warm_faq([(Q[0], "a")], "--sync", filename="v2.tsv")[1]
    assert cache.info()["entries"] == 2
    warm_faq([(Q[0], "a")], *re.search(r"--sync --name \S+", output)[0].split(), filename="v2.tsv")
    assert set(get_groups(cache)) == {Q[0]}


@pytest.mark.parametrize(
    ("header", "rows"), [((), []), (HEADER, []), (("x", "y"), [(Q[0], "a")]), (HEADER, [(Q[0], "")])]
)
def test_sync_of_an_empty_or_invalid_file_removes_nothing(warm_faq, cache, header, rows):
    warm_faq([(Q[0], "a"), (Q[1], "b")])
    assert (warm_faq(rows, "--sync", header=header)[0], cache.info()["entries"]) == (2, 2)


def test_sync_keeps_the_rows_of_an_unread_sheet(run_cli, cache, tmp_path):
    path, first_sheet = tmp_path / "faq.xlsx", [HEADER, (Q[0], "a")]
    write_workbook(path, first=first_sheet, second=[HEADER, (Q[1], "b")])
    run_cli("warm", "faq.xlsx")
    write_workbook(path, first=first_sheet, second=[(Q[1], "b")])
    assert run_cli("warm", "faq.xlsx", "--sync")[0] == 2
    assert run_cli("warm", "faq.xlsx", "--sync", "--sheet", "first")[0] == 0
    assert cache.info()["entries"] == 2


def test_sync_removes_archived_rows(warm_faq, server, key, disk, dsn):
    with Cache(key, server.url, embedder=embed_text, disk=disk, timeout=10, local_size=0) as cache:
        cache.config(cold_below=100)
        warm_faq([(Q[0], "old"), (Q[1], "removed")], "--no-pin")
        cache.put(Q[2], "the application's")
        assert Archiver(cache, disk).move_cold_entries() == 3
        assert "pass --disk" in warm_faq([(Q[0], "new")], "--no-pin", "--sync")[1]
        assert "removed 1 wordings" in warm_faq([(Q[0], "new")], "--no-pin", "--sync", "--disk", dsn)[1]
        assert disk.count_entries(key) == 1
        answers = [cache.get(question) for question in Q[:3]]
        assert [answer and answer.text for answer in answers] == ["new", None, "the application's"]
