"""Render an agent's reply, which is untrusted Markdown, as HTML that runs and loads nothing."""

import re
from collections.abc import Sequence

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markdown_it.utils import EnvType, OptionsDict
from markupsafe import Markup, escape

# A relative link would point into the reader's disk, or change the page's view.
ALLOWED_URL_PATTERN = re.compile(r"https?://|mailto:", re.IGNORECASE)
# Reference links and short table rows can make the HTML quadratic in the length of its source.
MAX_EXPANSION_FACTOR = 10
MIN_HTML_LIMIT_CHARACTERS = 2_000
HEADING_LEVEL_OFFSET = 2


class _ReplyRenderer(RendererHTML):
    """Overrides the rules, named after token types, for what could load or navigate."""

    def image(self, tokens: Sequence[Token], index: int, options: OptionsDict, env: EnvType) -> str:
        """Name the picture without loading it."""
        token = tokens[index]
        return str(escape(f"[picture: {token.content or token.attrs['src']}]"))

    def link_open(
        self, tokens: Sequence[Token], index: int, options: OptionsDict, env: EnvType
    ) -> str:
        """Open a link, with a target only if the URL matches `ALLOWED_URL_PATTERN`."""
        url = str(tokens[index].attrs["href"])
        target = f' href="{escape(url)}" rel="noreferrer"' if ALLOWED_URL_PATTERN.match(url) else ""
        return f'<a{target} title="{escape(url)}">'


# The preset escapes raw HTML, and enables tables and strikethrough.
PARSER = MarkdownIt("js-default", {"breaks": True}, renderer_cls=_ReplyRenderer)


def render_reply(text: str) -> Markup:
    """Render the Markdown `text` as HTML, or as preformatted text if that would be far longer."""
    tokens = PARSER.parse(text)
    for token in tokens:
        if token.type in ("heading_open", "heading_close"):
            token.tag = f"h{min(int(token.tag[1]) + HEADING_LEVEL_OFFSET, 6)}"
    html = PARSER.renderer.render(tokens, PARSER.options, {})
    if len(html) > max(MAX_EXPANSION_FACTOR * len(text), MIN_HTML_LIMIT_CHARACTERS):
        return Markup("<pre>{}</pre>").format(text)
    return Markup(html)
