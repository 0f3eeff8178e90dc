"""Numbers and dates as people write them. Each parser gives Float64, and null where it cannot."""

import polars as pl

from coterie.data.schema import DateOrder, DecimalMark

# These mean "missing" only among numbers or dates: elsewhere "None" or "NA" may be a category.
MISSING = ["?", "-", "--", "–", "—", ".", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat"]
MISSING += ["none", "null", "(null)", "\\n"]
_BLANK_OR_MISSING = pl.Series(["", *MISSING]).implode()

_CURRENCY = r"\p{Sc}|\b(?:USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD)\b"
_DATE = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?<a>\d{4}|\d\d?|[a-z]{3,9})(?:st|nd|rd|th)?[-/., ]+"
    r"(?<b>\d\d?|[a-z]{3,9})(?:st|nd|rd|th)?[-/., ]+(?<c>\d{4}|\d\d?)"
    r"(?:(?:T|,? +)(?<hour>[01]?\d|2[0-3]):(?<minute>[0-5]\d)(?::(?<second>[0-5]\d(?:\.\d+)?))?"
    r"\s*(?<half>[ap]m)?\s*(?:Z|UTC|GMT|(?<zone>[+-]\d\d):?(?<zone_minute>\d\d)?)?)?$"
)
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    name[:length]: str(number)
    for number, name in enumerate(_MONTHS.split(), 1)
    for length in (3, 4, None)
}
_MICROSECONDS_A_DAY = 86_400e6
_TYPESET, _PLAIN = "０１２３４５６７８９．，－＋％−", "0123456789.,-+%-"


def is_missing(words: pl.Series) -> pl.Series:
    return words.str.to_lowercase().is_in(_BLANK_OR_MISSING).fill_null(True)


def parse_numbers(words: pl.Series, decimal: DecimalMark) -> pl.Series:
    """Also reads thousands groups, currency signs, percentages and accountants' negatives."""
    other = "," if decimal == "." else "."
    group = rf"[{other}'’\s]"
    whole = rf"\d*|[1-9]\d{{0,2}}(?:{group}\d{{2,3}})*{group}\d{{3}}"
    shape = rf"(?i)^[+-]?(?:(?:{whole})(?:[{decimal}]\d*)?(?:e[+-]?\d+)?|inf|infinity)$"
    words = words.str.replace_many(list(_TYPESET), list(_PLAIN))
    bare = words.str.replace(rf"\s*(?:{_CURRENCY}|%$)\s*", "").str.replace(
        r"^\((.+)\)$|^(.+)-$", "-${1}${2}"
    )
    plain = bare.str.replace_all(group, "").str.replace(decimal, ".", literal=True)
    # An exponent, unlike a division, gives the very float that "0.123" would.
    plain = plain.zip_with(~words.str.ends_with("%"), plain + "e-2")
    return only(plain.cast(pl.Float64, strict=False), bare.str.contains(shape))


def parse_booleans(words: pl.Series) -> pl.Series:
    return words.str.to_lowercase().replace_strict(
        {"false": 0.0, "true": 1.0}, default=None, return_dtype=pl.Float64
    )


def parse_dates(words: pl.Series, order: DateOrder) -> pl.Series:
    """Days since 1970. `order` matters only where the year is last and the month is a number."""
    a, b, c = (pl.col(part).str.to_lowercase() for part in "abc")
    year_first = a.str.contains(r"^\d{4}$")
    named_first, named_second = (part.str.contains("[a-z]") for part in (a, b))
    month_first = ~year_first & (named_first | (~named_second & (order == "mdy")))
    date = pl.concat_str(
        pl.when(year_first).then(a).otherwise(c),
        pl.when(month_first).then(a).otherwise(b).replace(_MONTH_NUMBERS),
        pl.when(year_first).then(c).when(month_first).then(b).otherwise(a),
        separator="-",
    )
    day = pl.coalesce(
        date.str.extract(rf"^(\d{{{digits}}}-.*)").str.to_date(f"{year}-%m-%d", strict=False)
        for digits, year in ((4, "%Y"), (2, "%y"))
    )

    def number(part: str) -> pl.Expr:
        return pl.col(part).cast(pl.Float64).fill_null(0)

    half = pl.col("half").str.to_lowercase()
    hour = (number("hour") % 12 + 12 * (half == "pm")).fill_null(number("hour"))
    zone_sign = pl.when(pl.col("zone").str.starts_with("-")).then(-1).otherwise(1)
    minutes = 60 * (hour - number("zone")) + number("minute") - zone_sign * number("zone_minute")
    time = ((60 * minutes + number("second")) * 1e6).round()
    parts = words.str.extract_groups(_DATE).struct.unnest()
    moments = parts.select(day.cast(pl.Datetime("us")).cast(pl.Int64) + time.cast(pl.Int64))
    return days(moments.to_series())


def days(microseconds: pl.Series) -> pl.Series:
    # NumPy divides exactly; Polars multiplies by the inverse, which can miss a whole day's number.
    return pl.Series(microseconds.to_numpy() / _MICROSECONDS_A_DAY, nan_to_null=True)


def spell(values: pl.Series) -> pl.Series:
    """Typed values as text, whole numbers as their digits."""
    if not (values.dtype.is_float() or values.dtype.is_decimal()):
        return values.cast(pl.String)
    if values.dtype.is_float():
        values = values.fill_nan(None)
    return values.cast(pl.String).str.replace(r"\.0+$", "").replace("-0", "0")


def only(values: pl.Series, where: pl.Series) -> pl.Series:
    """`values` where the mask holds, and null elsewhere."""
    return values.set(~where.fill_null(False), None)
