"""Where databases differ in the SQL that `emit` writes."""

from typing import NamedTuple

LARGEST = "1e308"  # SQL has no word for infinity. A cell that is no number is read as this, and so fails its check


class Dialect(NamedTuple):
    name: str
    number: str  # a cell {0} as a double, or NULL if it is missing
    double: str = "DOUBLE PRECISION"
    integer: str = "BIGINT"
    text: str = "CAST({0} AS TEXT)"
    label: str = "{0}"  # a cell to group by
    parameter: str = ":{0}"
    quote: str = '"'
    exponent: str = ""  # added to a literal that would otherwise be a decimal of few digits
    backslash_escapes: bool = False
    length: str = "LENGTH"  # in characters
    ignores_case: bool = True  # in the names of columns

    def identifier(self, name: str) -> str:
        return self.quote + name.replace(self.quote, 2 * self.quote) + self.quote

    def string(self, text: str) -> str:
        if self.backslash_escapes and "\\" in text:  # whether they do is a setting, which hexadecimal is free of
            return f"_utf8mb4 X'{text.encode().hex()}'"
        return "'" + text.replace("'", "''") + "'"


_SQLITE_NUMBER = (  # it casts any text to a number, and a table imported from CSV is all text
    "CASE WHEN {0} IS NULL THEN NULL WHEN CAST({0} AS NUMERIC) = {0} THEN CAST({0} AS REAL)"
    " WHEN TRIM({0}) IN ('', 'NA') THEN NULL WHEN LOWER({0}) IN ('true', 'false') THEN 1.0 * (LOWER({0}) = 'true')"
    f" ELSE {LARGEST} END"
)
_POSTGRES_NUMBER = (  # a boolean casts only to text or to an integer
    "CASE CAST({0} AS TEXT) WHEN 'true' THEN 1 WHEN 'false' THEN 0 WHEN 'NaN' THEN NULL"
    " ELSE CAST(CAST({0} AS TEXT) AS DOUBLE PRECISION) END"
)
_MYSQL_NUMBER = (  # it casts any text to a number, and an ENUM to its place in the list; a FLOAT prints 6 digits
    "CASE WHEN {0} IS NULL OR CAST({0} AS CHAR) = '' THEN NULL"
    " WHEN CAST({0} AS CHAR) REGEXP '^ *[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)? *$'"
    " AND ABS(CAST({0} AS DOUBLE) - CAST({0} AS CHAR)) <= 1e-5 * ABS(CAST({0} AS DOUBLE))"
    f" THEN CAST({{0}} AS DOUBLE) ELSE {LARGEST} END"
)
_STANDARD_NUMBER = (
    "CASE WHEN {0} IS NULL THEN NULL WHEN CAST({0} AS DOUBLE PRECISION) = {0} THEN CAST({0} AS DOUBLE PRECISION)"
    f" ELSE {LARGEST} END"
)
_MYSQL_TEXT = "CONVERT({0} USING utf8mb4) COLLATE utf8mb4_bin"  # its usual collations take 'a' and 'A' for one label

DIALECTS = {
    dialect.name: dialect
    for dialect in (
        Dialect("standard", _STANDARD_NUMBER),
        Dialect("sqlite", _SQLITE_NUMBER, "REAL", label="{0} COLLATE BINARY"),
        Dialect("duckdb", "NULLIF(CAST({0} AS DOUBLE), 'NaN')", "DOUBLE", parameter="${0}", exponent="e0"),
        Dialect("postgres", _POSTGRES_NUMBER, ignores_case=False),
        Dialect(
            "mysql", _MYSQL_NUMBER, "DOUBLE", "SIGNED", _MYSQL_TEXT, _MYSQL_TEXT, "@{0}", "`", "e0", True, "CHAR_LENGTH"
        ),
    )
}
