"""Persist paid work: attempts, the spend ledger, key definitions and past verdicts."""
