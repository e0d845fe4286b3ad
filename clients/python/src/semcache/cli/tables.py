"""Reads CSV, TSV, JSON Lines and Excel files.

A delimited file is parsed once, by `csv.reader`. Its header line gives the delimiter.
"""

import argparse
import csv
import io
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .columns import ALTERNATIVES, match_columns, normalize_text
from .console import InputError, print_diagnostic
from .workbooks import WORKBOOK_SUFFIXES, Sheet, read_sheets

DEFAULT_ENCODING = "utf-8-sig"
DELIMITERS = "\t,;|"
MAX_HEADER_LINE = 30
MAX_CELL_LENGTH = 32 << 20
_TRUE_VALUES = {"1", "true", "yes", "y", "t", "same", "是", "wahr", "vrai"}
_FALSE_VALUES = {"0", "false", "no", "n", "f", "different", "否", "falsch", "faux"}
# A quote at the start of a TSV cell. Group 1 is the rest of the cell if it is validly quoted. A cell with
# both a tab and a newline is not: its quotes are literal text in two different rows.
_TSV_OPENING_QUOTE = re.compile(r'(?<![^\t\n]) *"((?:(?:[^"\t]|"")*|(?:[^"\n]|"")*)"(?![^\t\n]))?')


@dataclass
class Row:
    """The requested cells of one record, by column name. A missing cell is empty."""

    location: str
    """The file and line, for error messages."""
    cells: dict[str, str]
    alternative_cells: list[str] = field(default_factory=list)
    """The non-empty cells of every `alternatives` column."""
    merged_columns: set[str] = field(default_factory=set)
    """The columns whose workbook cell is merged with that of the previous row."""
    formatted_columns: set[str] = field(default_factory=set)
    """The columns whose workbook cell is a number or a date."""

    @property
    def is_continuation(self) -> bool:
        """Whether the row only adds alternatives to the previous one, as after exporting merged cells."""
        return bool(self.alternative_cells) and not self["question"] and not self["answer"]

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    def parse_bool(self, column: str) -> bool:
        value = re.sub(r"[.,]0+$", "", normalize_text(self[column]))
        if value not in _TRUE_VALUES | _FALSE_VALUES:
            raise InputError(f"{self.location}: {column} is {self[column]!r}; write 1 or 0, or yes or no")
        return value in _TRUE_VALUES

    def parse_count(self, column: str) -> int:
        value = normalize_text(self[column]) or "0"
        # A count has no fraction, so a separator before three digits is a thousands separator.
        if match := re.fullmatch(r"(\d+|\d{1,3}(?:[,. '’_]\d{3})+)(?:[.,]0{1,2})?", value):
            return int(re.sub(r"\D", "", match[1]))
        raise InputError(f"{self.location}: {column} is {self[column]!r}; write a non-negative integer")

    def parse_list(self, column: str) -> list[str]:
        if self[column].startswith("["):
            try:
                return [str(item) for item in json.loads(self[column])]
            except ValueError as error:
                raise InputError(f"{self.location}: {column} is not a JSON list: {error}") from None
        return [item.strip() for item in re.split(r"[,;|，；、\n]", self[column]) if item.strip()]


@dataclass
class _Layout:
    delimiter: str
    column_names: Sequence[str]
    header_line: int = 0
    """The header's line number, or 0 if there is no header."""


@dataclass
class TableReader:
    """Reads the `required` and `optional` columns of the file at `path`."""

    path: Path
    required: Sequence[str]
    optional: Sequence[str] = ()
    encoding: str = DEFAULT_ENCODING
    columns: Sequence[str] = ()
    """The names of the file's columns, from `--columns`. The file then has no header."""
    default_columns: Sequence[str] = ()
    """The tab-separated columns of a file that has no header, unless its suffix is `.csv`."""
    sheet_names: Sequence[str] = ()
    """The sheets to read from a workbook. The default is every visible sheet that has the columns."""
    skipped_sheets: list[Sheet] = field(default_factory=list, init=False)
    """The sheets in which `read_rows` found text but no header."""

    @classmethod
    def from_options(
        cls,
        options: argparse.Namespace,
        path: Path,
        required: Sequence[str],
        optional: Sequence[str] = (),
        default_columns: Sequence[str] = (),
    ) -> "TableReader":
        """Applies `--encoding`, `--columns` and `--sheet`."""
        return cls(
            path, required, optional, options.encoding, options.columns, default_columns, options.sheets
        )

    def read_rows(self) -> list[Row]:
        """Raises InputError for a malformed or empty file, or an empty cell in a required column."""
        is_workbook = self.path.suffix.lower() in WORKBOOK_SUFFIXES
        rows = list(self._parse_workbook() if is_workbook else self._parse_text())
        for index, row in enumerate(rows):
            missing = [column for column in self.required if not row[column]]
            if missing and not (index and row.is_continuation):
                raise InputError(f"{row.location}: no {missing[0]}; fill it in or delete the row")
        if not rows:
            raise InputError(f"{self.path} has no rows")
        return rows

    def _parse_workbook(self) -> Iterator[Row]:
        self._validate_column_option()
        sheets = [sheet for sheet in read_sheets(self.path, self.sheet_names) if any(map(any, sheet.rows))]
        headers = [(sheet, self._find_sheet_header(sheet)) for sheet in sheets]
        self.skipped_sheets = [sheet for sheet, header in headers if header is None]
        for sheet in self.skipped_sheets:
            source = f"sheet {sheet.name!r} of {self.path}"
            if self.sheet_names or len(self.skipped_sheets) == len(sheets):
                raise self._build_header_error(source)
            print_diagnostic(f"skipped {source}: no header row names {' and '.join(self.required)}")
        for sheet, header in headers:
            if header:
                yield from self._parse_sheet(sheet, *header)

    def _find_sheet_header(self, sheet: Sheet) -> tuple[int, Sequence[str]] | None:
        """The header's row index, or -1 with `--columns`, and the column names."""
        if self.columns:
            return -1, self.columns
        matches = [self._match_columns(cells) for cells in sheet.rows[:MAX_HEADER_LINE]]
        ranks = {
            index: (len(match), sum(map(bool, sheet.rows[index])) > 1)
            for index, match in enumerate(matches)
            if match and match.keys() >= set(self.required)
        }
        if not ranks:
            return None
        index = max(ranks, key=ranks.__getitem__)
        names = list(sheet.rows[index])
        # One merged header cell can span several columns of alternatives.
        for column in range(len(names)):
            _, left = sheet.merge_origins.get((index, column), (index, column))
            if left in matches[index].get(ALTERNATIVES, ()):
                names[column] = names[left]
        return index, names

    def _parse_sheet(self, sheet: Sheet, header_index: int, names: Sequence[str]) -> Iterator[Row]:
        indexes, origins = self._index_columns(names), sheet.merge_origins
        for index, cells in enumerate(sheet.rows):
            filled_columns = [column for column, cell in enumerate(cells) if cell.strip()]
            is_header = header_index >= 0 and cells == sheet.rows[header_index]
            if index <= header_index or is_header or not filled_columns:
                continue
            row = self._build_row(f"sheet {sheet.name!r}, row {index + 1}", indexes, cells)
            # A section title is one cell that is merged across columns.
            is_title = len(filled_columns) == 1 and (index, filled_columns[0] + 1) in origins
            if is_title and not row.alternative_cells and not all(row[name] for name in self.required):
                continue
            for name, (column, *_) in indexes.items():
                if origins.get((index, column), (index, column))[0] < index:
                    row.merged_columns.add(name)
                if (index, column) in sheet.formatted_cells:
                    row.formatted_columns.add(name)
            yield row

    def _parse_text(self) -> Iterator[Row]:
        try:
            text = self.path.read_text(self.encoding)
        except (UnicodeError, LookupError) as error:
            raise InputError(
                f"{self.path} cannot be read as {self.encoding.removesuffix('-sig')} ({error}): "
                "save it as UTF-8, or pass --encoding, such as utf-16, gb18030 or cp1252"
            ) from None
        if "\0" in text:
            raise InputError(f"{self.path} has NUL bytes: save it as UTF-8 CSV, or pass --encoding utf-16-le")
        is_json = self.path.suffix.lower() in (".jsonl", ".ndjson", ".json") or text.lstrip().startswith('{"')
        return self._parse_json(text) if is_json else self._parse_delimited(text)

    def _parse_json(self, text: str) -> Iterator[Row]:
        """Accepts a sequence of objects, or of arrays of objects."""
        decoder, line_number, offset = json.JSONDecoder(), 1, 0
        non_space = re.compile(r"\S")
        while match := non_space.search(text, offset):
            line_number += text.count("\n", offset, match.start())
            try:
                value, offset = decoder.raw_decode(text, match.start())
            except json.JSONDecodeError as error:
                raise InputError(f"{self.path}, line {error.lineno}: not JSON: {error.msg}") from None
            for record in value if isinstance(value, list) else [value]:
                if not isinstance(record, dict):
                    raise InputError(f"{self.path}, line {line_number}: expected a JSON object")
                cells = [_format_json_cell(cell) for cell in record.values()]
                if any(cells):
                    yield self._build_row(f"line {line_number}", self._index_columns(list(record)), cells)
            line_number += text.count("\n", match.start(), offset)

    def _parse_delimited(self, text: str) -> Iterator[Row]:
        csv.field_size_limit(MAX_CELL_LENGTH)
        layout = self._get_layout(text)
        column_count, indexes = len(layout.column_names), self._index_columns(layout.column_names)
        for line_number, cells in self._parse_records(text, layout.delimiter):
            # Concatenated files repeat the header.
            if line_number <= layout.header_line or cells == layout.column_names:
                continue
            if "".join(cells[column_count:]).strip():
                raise InputError(
                    f"{self.path}, line {line_number}: {len(cells)} cells under {column_count} columns; "
                    f"put quotes around a cell that contains {layout.delimiter!r}"
                )
            if "".join(cells).strip():
                yield self._build_row(f"line {line_number}", indexes, cells)

    def _parse_records(self, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
        """Yields the first line number and the cells of each record."""
        # Spreadsheets quote the cells of a TSV file. Most programs do not, and their quotes are literal.
        has_literal_quotes = delimiter == "\t" and not all(_TSV_OPENING_QUOTE.findall(text))
        reader = csv.reader(
            io.StringIO(text),
            delimiter=delimiter,
            quoting=csv.QUOTE_NONE if has_literal_quotes else csv.QUOTE_MINIMAL,
            skipinitialspace=True,
            strict=True,
        )
        line_number = 1
        try:
            for cells in reader:
                yield line_number, cells
                line_number = reader.line_num + 1
        except csv.Error as error:
            raise InputError(
                f"{self.path}, line {line_number}: {error}; close the cell's quotes, and double any inside it"
            ) from None

    def _get_layout(self, text: str) -> _Layout:
        self._validate_column_option()
        if self.columns:
            first_record = re.sub(r'"[^"]*"', "", text).lstrip().partition("\n")[0]
            delimiters = (item for item in DELIMITERS if first_record.count(item) == len(self.columns) - 1)
            return _Layout(next(delimiters, "\t"), self.columns)
        if layout := self._find_header(text):
            return layout
        if self.default_columns and self.path.suffix.lower() != ".csv":
            print_diagnostic(f"{self.path} has no header: reading it as {'<TAB>'.join(self.default_columns)}")
            return _Layout("\t", self.default_columns)
        raise self._build_header_error(str(self.path))

    def _validate_column_option(self) -> None:
        missing = [name for name in self.required if name not in self._match_columns(self.columns)]
        if self.columns and missing:
            raise InputError(f"--columns must name {missing[0]}")

    def _build_header_error(self, source: str) -> InputError:
        return InputError(
            f"{source} has no header row that names {' and '.join(self.required or self.optional[:1])}: "
            f"add one, or pass --columns {','.join([*self.required, *self.optional[:1]])}"
        )

    def _find_header(self, text: str) -> _Layout | None:
        """The header is the first line with the most requested columns. A title can name one too."""
        header, header_rank = None, (0, True)
        for line_number, line in enumerate(text.split("\n", MAX_HEADER_LINE)[:MAX_HEADER_LINE], 1):
            indexes = self._match_columns(re.split(f"[{DELIMITERS}]", line))
            separators = re.findall(f"[{DELIMITERS}]", line)
            rank = (len(indexes), bool(separators))
            if rank > header_rank and indexes.keys() >= set(self.required):
                # The delimiter is the one next to a column name. Other names can contain punctuation.
                last_index = max(matches[0] for name, matches in indexes.items() if name != ALTERNATIVES)
                delimiter = separators[max(last_index - 1, 0)] if separators else "\t"
                names = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
                if self._match_columns(names).keys() >= set(self.required):
                    header, header_rank = _Layout(delimiter, names, line_number), rank
        return header

    def _match_columns(self, names: Sequence[str]) -> dict[str, list[int]]:
        return match_columns(names, self.required, self.optional)

    def _index_columns(self, names: Sequence[str]) -> dict[str, list[int]]:
        """As `_match_columns`, but raises InputError for a duplicate column."""
        indexes = self._match_columns(names)
        for column, matches in indexes.items():
            if len(matches) > 1 and column != ALTERNATIVES:
                raise InputError(f"{self.path} has two columns named {column}: rename one")
        return indexes

    def _build_row(self, position: str, indexes: Mapping[str, list[int]], cells: Sequence[str]) -> Row:
        values = {
            column: [cells[index].strip() for index in matches if index < len(cells)]
            for column, matches in indexes.items()
        }
        alternative_cells = list(filter(None, values.pop(ALTERNATIVES, ())))
        first_values = {column: texts[0] for column, texts in values.items() if texts}
        return Row(f"{self.path}, {position}", first_values, alternative_cells)


def _format_json_cell(value: object) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
