"""The `Dialect` implementation for Anthropic's Messages API."""
