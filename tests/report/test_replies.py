import re

import pytest

from skillbench.report.replies import render_reply


def test_render_reply_formats_markdown_below_page_headings():
    assert render_reply("# Title\n**bold** `a<b`") == (
        "<h3>Title</h3>\n<p><strong>bold</strong> <code>a&lt;b</code></p>\n"
    )


@pytest.mark.parametrize(
    "text",
    [
        "</script><img src=x.png onerror=alert(1)> <!--",
        "![<b>](https://example.invalid/a.png)",
        "![a][b]\n\n[b]: data:image/png;base64,AAAA",
        "[a](javascript:alert(1)) [b](JaVa&#83;cript:alert(1)) <vbscript:x>",
        "[a](file:///etc/hosts) [b](//example.invalid) [c](../x.html) [d](#runs) <ms-word:x>",
        '[a](<x" onclick="y>)',
    ],
)
def test_render_reply_has_no_raw_html_source_or_unsafe_link(text):
    tags = re.findall(r"<[^>]*>", render_reply(text))
    assert [tag for tag in tags if not re.fullmatch(r'</?p>|<a title="[^"]*">|</a>', tag)] == []


def test_render_reply_links_to_web_address_without_referrer():
    html = render_reply("[a](https://example.invalid/?a&b)")
    assert '<a href="https://example.invalid/?a&amp;b" rel="noreferrer"' in html


def test_render_reply_stays_plain_if_references_would_multiply_its_length():
    text = f"[a]: https://example.invalid/{'x' * 1000}\n\n" + "[a] " * 100
    assert render_reply(text) == f"<pre>{text}</pre>"
