"""Format scores, costs and their differences in a measure's unit, for sentences."""

from dataclasses import dataclass
from math import floor, isfinite, log10

from skillbench.formatting.numbers import format_number

MAX_DECIMAL_COUNT = 9
UNIT_NAMES = {"share": "points", "usd": ""}


@dataclass(frozen=True)
class AmountFormatter:
    """A unit, and the precision at which to print one comparison's figures."""

    unit: str = ""
    """A plural noun, "usd", or "share" for a proportion, whose differences are points of 100."""
    decimal_count: int | None = None
    """None means three significant digits."""

    def fit_precision(self, *differences: float) -> AmountFormatter:
        """Return a formatter that gives the largest finite of `differences` enough digits.

        That is two significant digits, or one for a share or a price, which have customary digits.
        """
        sizes = [
            abs(self._convert_to_display_unit(value)) for value in differences if isfinite(value)
        ]
        min_decimal_count = 2 if self.unit == "usd" else 0
        if not any(sizes):
            return AmountFormatter(self.unit, 0 if self.unit == "share" else None)
        digit_count = 1 if self.unit in UNIT_NAMES else 2
        decimal_count = digit_count - 1 - floor(log10(max(sizes)) + 1e-9)
        return AmountFormatter(
            self.unit, min(max(decimal_count, min_decimal_count), MAX_DECIMAL_COUNT)
        )

    def format_level(self, value: float, bounds: tuple[float, float] | None = None) -> str:
        """Format an arm's mean as "55%", "$0.02" or "8.5", or as "55%-60%" if it has `bounds`."""
        if bounds:
            return "-".join(map(self.format_level, bounds))
        return self._format_value(value) + ("%" if self.unit == "share" else "")

    def format_amount(self, value: float, *, signed: bool = True) -> str:
        """Format a difference with its unit: "+1 point", "-$0.25", "+12 points"."""
        number = self._format_value(value, signed=signed)
        unit_name = UNIT_NAMES.get(self.unit, self.unit)
        if number.lstrip("+-") == "1":
            unit_name = "try" if unit_name == "tries" else unit_name.removesuffix("s")
        return f"{number} {unit_name}".strip()

    def format_range(self, low: float, high: float, *, signed: bool = True) -> str:
        """Format two differences, with the unit once: "-1 to +2.5 points"."""
        high_amount = self.format_amount(high, signed=signed)
        return f"{self._format_value(low, signed=signed)} to {high_amount}"

    def describe_interval(self, low: float, high: float, *, lower_is_better: bool = False) -> str:
        """Describe an interval: "a gain of 12 to 33 points", or "between a loss of 8 and ...".

        Return "" if a bound is infinite.
        """
        if not (isfinite(low) and isfinite(high)):
            return ""
        increase, decrease = ("a rise", "a fall") if lower_is_better else ("a gain", "a loss")
        if low > 0:
            return f"{increase} of {self.format_range(low, high, signed=False)}"
        if high < 0:
            return f"{decrease} of {self.format_range(-high, -low, signed=False)}"
        if high == 0:
            return f"between {decrease} of {self.format_amount(-low, signed=False)} and no change"
        lower_end = f"{decrease} of {self._format_value(-low)}" if low else "no change"
        return f"between {lower_end} and {increase} of {self.format_amount(high, signed=False)}"

    def _convert_to_display_unit(self, value: float) -> float:
        return 100 * value if self.unit == "share" else value

    def _format_value(self, value: float, *, signed: bool = False) -> str:
        """Format `value` without the unit's name. Only 0 itself prints as 0."""
        size = abs(self._convert_to_display_unit(value))
        if self.decimal_count is None:
            number = format_number(size)
        elif size and not round(size, self.decimal_count):
            number = format_number(size, significant_digits=1)
        else:
            number = f"{size:,.{self.decimal_count}f}"
        sign = "-" if value < 0 else "+" if signed and value else ""
        return f"{sign}{'$' if self.unit == 'usd' else ''}{number}"
