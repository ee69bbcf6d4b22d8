"""The `Agent` implementation for Claude Code."""
