"""Who may do what: domains, agents, grants, the gate and the audit trail."""
