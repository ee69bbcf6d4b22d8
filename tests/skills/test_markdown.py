import pytest

from skillbench.skills.markdown import remove_code_fences


@pytest.mark.parametrize(
    "fence",
    [
        "```python\ncode\n```",
        "```\n```",
        "~~~\n```\n~~~",
        "````md\n```\ncode\n```\n````",
        "```\n    ```\ncode\n```",
        "> ```\n> code\n> ```",
        "```\r\nco\x0cde\r\n```",
    ],
)
def test_remove_code_fences_keeps_only_prose(fence):
    assert remove_code_fences(f"<a>\n{fence}\nBetween\n{fence}") == "<a>\nBetween"


def test_remove_code_fences_removes_indented_fence():
    assert remove_code_fences("Before\n\n    ```\n    code\n    ```\nAfter") == "Before\n\nAfter"


@pytest.mark.parametrize("text", ["Before\n```\nAfter", "```\nAfter\n", "Use ```code``` inline."])
def test_remove_code_fences_keeps_unclosed_fence_and_code_span(text):
    assert remove_code_fences(text) == text
