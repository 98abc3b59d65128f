"""Protection against formula injection in the CSV files that Endowatch writes."""

FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def escape_formula(cell: str) -> str:
    """Return `cell`, with a leading apostrophe if a spreadsheet would evaluate it as a formula."""
    return "'" + cell if cell.startswith(FORMULA_PREFIXES) else cell
