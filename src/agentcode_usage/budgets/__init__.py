"""Where history, quota and access meet: whose request it is, and what each agent has spent."""
