"""The agent interface, the supervision of a running agent, and one package for each agent."""
