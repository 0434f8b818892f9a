"""Predict the time of each op in a CSV file, and compare it with the time measured on a card."""

import argparse
import csv
import io
import statistics
import sys
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from ttc.hardware.wording import table_lines
from ttc.tools.measured.rows import sample_of
from ttc.tools.measured.table import Table, column_name, read_table
from ttc.tools.outputs import is_standard_output, refuse_overwriting, write_text
from ttc.tools.spreadsheets import as_text

PREDICTED = "predicted_ns"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("rows", type=Path, metavar="ROWS.csv", help="one op a row; docs/costs.md lists the columns")
    parser.add_argument("-o", "--output", metavar="OUT.csv", help=f"write the rows with {PREDICTED} added")


def run(arguments: argparse.Namespace) -> int:
    refuse_overwriting(arguments.output, [arguments.rows])
    table = read_table(arguments.rows)
    predictions = {row.position: sample.predicted_ns() for row in table.rows if (sample := sample_of(row))}
    summary = _summary(table, predictions)
    if arguments.output:
        write_text(arguments.output, _with_predictions(table, predictions))
    print(summary, file=sys.stderr if arguments.output and is_standard_output(arguments.output) else sys.stdout)
    return 0


def _with_predictions(table: Table, predictions: Mapping[int, float]) -> str:
    names = [column_name(heading) for heading in table.records[table.header]]
    column = names.index(PREDICTED) if PREDICTED in names else len(names)
    added = {row.position: "" for row in table.rows} | {position: f"{ns:.0f}" for position, ns in predictions.items()}
    added[table.header] = PREDICTED
    text = io.StringIO()
    writer = csv.writer(text, delimiter=table.delimiter)
    for position, record in enumerate(table.records):
        cells = [as_text(cell) for cell in record]
        if position in added:
            cells += [""] * (len(names) - len(cells))
            cells[column : column + 1] = [added[position]]
        writer.writerow(cells)
    return text.getvalue()


def _summary(table: Table, predictions: Mapping[int, float]) -> str:
    errors = defaultdict(list)
    for row in table.rows:
        measured = row.number("device_ns")
        if measured and row.position in predictions:
            errors[row["op"]].append(abs(predictions[row.position] / measured - 1))
    lines = [f"Estimated {len(predictions)} of {len(table.rows)} rows."]
    if unmodelled := sorted({row["op"] for row in table.rows if row.position not in predictions}):
        lines.append(f"Not modelled: {', '.join(unmodelled)}")
    if not errors:
        return "\n".join([*lines, "None of them has a time in device_ns to compare with."])
    groups = [*sorted(errors.items()), ("all", [error for group in errors.values() for error in group])]
    rows = [(name, len(group), f"{statistics.median(group):.1%}") for name, group in groups]
    return "\n".join(lines + table_lines([("op", "measured rows", "median error"), *rows], "<>>"))
