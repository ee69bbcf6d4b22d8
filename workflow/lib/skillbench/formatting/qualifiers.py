"""Qualifiers that mark a sentence as rehearsed or exploratory, even when it is quoted alone."""

from skillbench.formatting.numbers import format_count


def qualify_sentence(
    sentence: str, *, is_rehearsal: bool, earlier_verdict_count: int = 0, name: str = ""
) -> str:
    """Prefix `sentence` with each qualifier that applies, or return it unchanged if none does.

    "Rehearsal only" applies if `is_rehearsal`, meaning that the runs were scripted. "Exploratory"
    applies if `earlier_verdict_count`, the number of earlier verdicts that used the same runs or
    confirmed the same version, is positive. With both, the result starts
    "Rehearsal only: exploratory, after N earlier verdicts". An initial `name` keeps its case.
    """

    def add_prefix(prefix: str, text: str) -> str:
        initial = text[0] if name and text.startswith(f"{name} ") else text[0].lower()
        return f"{prefix}: {initial}{text[1:]}"

    if earlier_verdict_count:
        earlier_verdicts = format_count(earlier_verdict_count, "earlier verdict")
        sentence = add_prefix(f"Exploratory, after {earlier_verdicts}", sentence)
    return add_prefix("Rehearsal only", sentence) if is_rehearsal else sentence


def append_qualifiers(sentence: str, *, is_rehearsal: bool, is_exploratory: bool) -> str:
    """Put the qualifiers that apply in parentheses at the end of `sentence`.

    >>> append_qualifiers("It helps.", is_rehearsal=True, is_exploratory=False)
    'It helps (rehearsal only).'
    """
    flags = {"rehearsal only": is_rehearsal, "exploratory": is_exploratory}
    qualifiers = ", ".join(qualifier for qualifier, applies in flags.items() if applies)
    return f"{sentence.removesuffix('.')} ({qualifiers})." if qualifiers else sentence
