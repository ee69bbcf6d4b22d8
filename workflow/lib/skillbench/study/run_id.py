"""The identifier of one run."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RunId:
    """One repetition of one task in one arm."""

    task: str
    arm: str
    rep: int

    def __str__(self) -> str:
        # Used in paths, and to seed rehearsals.
        return f"{self.task}/{self.arm}/rep{self.rep}"
