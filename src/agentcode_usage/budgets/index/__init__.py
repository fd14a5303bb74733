"""A file on each machine that keeps whose requests are whose, and what each agent has spent.

It is derived from the ledger, the access store and this machine's prices, and follows their changes. So a budget is
checked in a time that grows neither with the history nor with the number of agents, and the file can always be deleted.
"""
