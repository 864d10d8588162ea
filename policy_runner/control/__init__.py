"""The Policy, its action mapping, and the Supervisor with its guards."""
