"""Decide which Messages requests the relay forwards."""

from collections.abc import Iterator
from typing import Any

MESSAGES_ROUTE = "/v1/messages"
COUNT_TOKENS_ROUTE = "/v1/messages/count_tokens"
# These reach other servers or other models, or change the price.
FORBIDDEN_KEYS = {"mcp_servers", "container", "fallbacks", "speed", "inference_geo"}
FORBIDDEN_TYPE_PREFIXES = ("url", "file", "web_", "code_execution", "mcp_", "advisor", "container_")


def get_rejection_reason(path: str, request: Any, model: str) -> str | None:
    """Return why `request` may not be forwarded to `path`, or None if it may.

    Only requests for `model` that use no server-side feature are allowed.
    """
    route = path.removesuffix("?beta=true")
    if route not in (MESSAGES_ROUTE, COUNT_TOKENS_ROUTE) or not isinstance(request, dict):
        return "only Messages requests are forwarded"
    if request.get("model") != model:
        return f"only requests for {model} are forwarded, not {str(request.get('model'))[:60]}"
    max_tokens = request.get("max_tokens")
    if route == MESSAGES_ROUTE and (type(max_tokens) is not int or max_tokens < 1):
        return "max_tokens must be a positive integer"
    if forbidden_keys := FORBIDDEN_KEYS & request.keys():
        return f"{min(forbidden_keys)} is not allowed"
    tools = request.get("tools") or []
    if not isinstance(tools, list) or any(
        not isinstance(tool, dict) or tool.get("type", "custom") != "custom" for tool in tools
    ):
        return "server-side tools are not allowed"
    if any(name.startswith(FORBIDDEN_TYPE_PREFIXES) for name in _iterate_block_types(request)):
        return "content that the API would fetch is not allowed"
    return None


def _iterate_block_types(value: Any) -> Iterator[str]:
    """Yield the `type` of every object nested in `value`.

    Tool arguments and their schemas are skipped, because they are data and not content blocks.
    """
    if isinstance(value, list):
        for item in value:
            yield from _iterate_block_types(item)
    elif isinstance(value, dict):
        yield str(value.get("type"))
        for key, item in value.items():
            if key not in ("input", "input_schema"):
                yield from _iterate_block_types(item)
