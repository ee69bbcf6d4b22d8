"""Does this SKILL.md make Claude do better work?"""
