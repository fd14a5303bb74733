"""Running a harness as an agent."""
