"""Execute and record attempts, build the agent's environment, and check isolation and the gate."""
