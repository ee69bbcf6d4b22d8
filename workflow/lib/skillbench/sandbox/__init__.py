"""Run untrusted programs within limits on their files, network, memory and CPUs."""
