"""Read and format a difference or an SD of a study's outcome, in the report's units."""

import re
from dataclasses import dataclass
from math import inf

from skillbench.analysis.measures import Measure
from skillbench.errors import UserError
from skillbench.formatting.amounts import AmountFormatter

AMOUNT_PATTERN = re.compile(
    r"[+-]?(?P<currency>\$)?(?P<number>(\d+\.?\d*|\.\d+)(e[+-]?\d+)?)\s*(?P<suffix>%|[a-z]*)",
    re.ASCII,
)
SUFFIXES_BY_UNIT = {
    "share": ("point", "points"),
    "points": ("point", "points"),
    "usd": ("usd", "dollar", "dollars"),
    "seconds": ("s", "second", "seconds"),
    "tries": ("try", "tries"),
}
EXAMPLES_BY_UNIT = {
    "share": "20, 20% or 0.2 for 20 points of 100",
    "points": "2 for 2 points, or 20% of the scale",
    "usd": "0.1 for $0.10 a run, or 20% of the control's cost",
    "seconds": "30 for 30 seconds a run, or 20% of the control's time",
    "tries": "1 for one try a run",
}


@dataclass(frozen=True)
class OutcomeScale:
    """The unit and the extent of `measure`."""

    measure: Measure
    extent: float
    """The width of a score's scale, or the control's expected cost or time. Infinite if unknown."""

    def parse_amount(self, text: str, flag: str) -> float:
        """Return the magnitude in `text`, the value of `flag`, on the scale of the measure.

        A percentage is of `extent`. For a share, a bare number above 1 is in points of 100. Raise
        `UserError` if it is not a nonzero amount in this unit, or exceeds a score's scale.
        """
        unit = self.measure.unit
        match = AMOUNT_PATTERN.fullmatch(text.strip().lower())
        value = 0.0
        if match and (unit == "usd" or not match["currency"]):
            number, suffix = float(match["number"]), match["suffix"]
            if suffix == "%":
                value = number * self.extent / 100
            elif not suffix or suffix in SUFFIXES_BY_UNIT[unit]:
                value = number / 100 if unit == "share" and (suffix or number > 1) else number
        if not 0 < value < inf:
            raise UserError(
                f'{flag} must be a positive amount, not "{text}". Write {EXAMPLES_BY_UNIT[unit]}.'
            )
        if value > self.extent and not self.measure.lower_is_better:
            raise UserError(
                f"{flag} {text} is more than the whole scale of the {self.measure.label}, which is "
                f"{self.format_amount(self.extent)}."
            )
        return value

    def format_amount(self, value: float, significant_digits: int = 3) -> str:
        """Format `value` with its unit: "20 points" for a share of 0.2, "$0.10", "30 seconds"."""
        unit = self.measure.unit
        if unit == "usd" and value >= 0.1:
            return AmountFormatter(unit, 2).format_amount(value, signed=False)
        rounded_value = float(f"{value:.{significant_digits}g}")
        return AmountFormatter(unit).format_amount(rounded_value, signed=False)

    def describe_effect(self, value: float, significant_digits: int = 3) -> str:
        """Describe an improvement by `value`: "a gain of 20 points (of 100) in quality"."""
        amount = self.format_amount(value, significant_digits)
        if self.measure.lower_is_better:
            return f"a saving of {amount} a run"
        width = self.format_amount(self.extent).partition(" ")[0]
        return f"a gain of {amount} (of {width}) in {self.measure.label}"
