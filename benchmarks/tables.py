"""Prints Markdown tables a row at a time, because some rows take minutes."""

from collections.abc import Iterable, Sequence


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print("\n|", " | ".join(headings), "|\n|" + " --- |" * len(headings))
    for row in rows:
        print("|", " | ".join(map(str, row)), "|", flush=True)
