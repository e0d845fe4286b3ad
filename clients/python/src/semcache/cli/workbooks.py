"""Reads the cells of an Excel workbook as text."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from .console import InputError

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls")
# The releases of python-calamine for Python 3.10 have no such parameter, and always load merged cells.
_SHEET_OPTIONS = {
    name: True
    for name in inspect.signature(CalamineWorkbook.get_sheet_by_name).parameters
    if name == "load_merged_cells"
}


@dataclass
class Sheet:
    """Row and column indexes start at 0, in cell A1."""

    name: str
    rows: list[list[str]]
    """A cell that is merged down repeats its text in each row."""
    merge_origins: dict[tuple[int, int], tuple[int, int]]
    """The top left cell of the range, for each other cell of a merged range."""
    formatted_cells: set[tuple[int, int]]
    """Numbers and dates, which Excel may display differently: 10% is stored as 0.1."""


def read_sheets(path: Path, sheet_names: Sequence[str]) -> list[Sheet]:
    """Reads the sheets in `sheet_names`, or every visible sheet if it is empty."""
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            if missing := [name for name in sheet_names if name not in workbook.sheet_names]:
                raise InputError(f"{path} has no sheet {missing[0]!r}: its sheets are {workbook.sheet_names}")
            names = sheet_names or [
                sheet.name
                for sheet in workbook.sheets_metadata
                if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
            ]
            return [_convert_sheet(workbook.get_sheet_by_name(name, **_SHEET_OPTIONS)) for name in names]
    except CalamineError as error:
        raise InputError(
            f"{path} cannot be read as a workbook ({error}): save it as .xlsx with no password, or as .csv"
        ) from None


def _convert_sheet(source: CalamineSheet) -> Sheet:
    values = source.to_python(skip_empty_area=False)
    row_count, column_count = len(values), max(map(len, values), default=0)
    origins = {
        cell: (top, left)
        for (top, left), (bottom, right) in source.merged_cell_ranges or ()
        for cell in product(range(top, min(bottom + 1, row_count)), range(left, right + 1))
        if cell != (top, left)
    }
    for (row, column), (top, left) in origins.items():
        if column < column_count:
            values[row][column] = values[top][left] if column == left else ""
    formatted_cells = {
        cell
        for cell in product(range(row_count), range(column_count))
        if not isinstance(values[cell[0]][cell[1]], str | bool)
    }
    return Sheet(source.name, [list(map(_format_cell, row)) for row in values], origins, formatted_cells)


def _format_cell(value: object) -> str:
    if isinstance(value, float):
        # Excel stores every number as a float, and displays 15 significant digits.
        return str(int(value)) if value.is_integer() else f"{value:.15g}"
    return str(value).replace("\r\n", "\n")
