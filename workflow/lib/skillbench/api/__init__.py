"""The relay between an agent and a model API: its meter, its clock, endpoints and dialects."""
