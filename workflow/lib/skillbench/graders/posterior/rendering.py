"""Render a syntax tree as text that does not depend on the Python version.

The text is hashed into the keys of judge replies and reference posteriors.
"""

import ast
import io
import tokenize

QUOTES = ("'", '"', '"""', "'''")


def render_code(tree: ast.AST) -> str:
    """Return `ast.unparse(tree)`, with each f-string's quotes chosen from its literal text alone.

    Early releases of Python 3.12 chose them so. Later ones also avoid the quotes that occur in
    replacement fields.
    """
    code = ast.unparse(tree)
    if not any(isinstance(node, ast.JoinedStr) for node in ast.walk(tree)):
        return code
    lines = io.StringIO(code).readlines()
    # From the end, so that a shorter quote does not shift the columns of the remaining tokens.
    replacements = sorted(_choose_delimiters(code), key=lambda pair: pair[0].start, reverse=True)
    for token, text in replacements:
        (row, start), (_, end) = token.start, token.end
        lines[row - 1] = lines[row - 1][:start] + text + lines[row - 1][end:]
    return "".join(lines)


def _choose_delimiters(code: str) -> list[tuple[tokenize.TokenInfo, str]]:
    """Return the opening and closing token of each f-string in `code`, with its replacement."""
    replacements = []
    open_strings: list[tuple[tokenize.TokenInfo, list[str]]] = []
    for token in tokenize.generate_tokens(io.StringIO(code).readline):
        if token.type == tokenize.FSTRING_START:
            open_strings.append((token, []))
        elif token.type == tokenize.FSTRING_MIDDLE:
            open_strings[-1][1].append(token.string)
        elif token.type == tokenize.FSTRING_END:
            opening, literals = open_strings.pop()
            quote = _choose_quote(literals) or token.string
            replacements += [(opening, f"f{quote}"), (token, quote)]
    return replacements


def _choose_quote(literals: list[str]) -> str | None:
    """Return the first usable one of `QUOTES` for an f-string with the text segments `literals`.

    Prefer a quote whose character ends no segment. Return None if every quote occurs in them.
    """
    quotes = [quote for quote in QUOTES if not any(quote in text for text in literals)]
    for text in literals:
        # A literal's final character would merge with a closing triple quote of the same kind.
        quotes.sort(key=lambda quote: text.endswith(quote[0]))
    return quotes[0] if quotes else None
