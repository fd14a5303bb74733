"""A report as CSV."""

import csv
import io
from decimal import Decimal
from operator import attrgetter

from agentcode_usage.history.reports.results import Report, Sums
from agentcode_usage.text import printable


def to_csv(report: Report) -> str:
    """One line per row, or the totals alone where there are no keys. An unknown key or cost is an empty cell."""
    fields = (*report.columns, *Sums.__struct_fields__, *(["subtree.cost_usd"] if "agent" in report.by else []))
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(field.replace(".", "_") for field in fields)
    for row in report.rows if report.by else [report.totals]:
        writer.writerow(map(_cell, attrgetter(*fields)(row)))
    return output.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, str):
        text = printable(value)
        return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text  # or it is run as a formula
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:f}" if isinstance(value, Decimal) else value
