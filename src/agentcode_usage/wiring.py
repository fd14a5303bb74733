"""Where access meets quota and history, which it does not import itself."""

from __future__ import annotations

from datetime import timedelta
from typing import TYPE_CHECKING

from agentcode_usage.access import Access, AccessStore, AuditSink, Spending, sql_store
from agentcode_usage.access.audit import SCHEMA as AUDIT_SCHEMA, SqlAudit
from agentcode_usage.access.catalog import Domains
from agentcode_usage.access.tools import Readers

if TYPE_CHECKING:
    from agentcode_usage.host import Host


def build_access(host: Host, *, store: AccessStore | None = None, audit: AuditSink | None = None) -> Access:
    def meter(agent_id: str) -> Spending:
        from agentcode_usage.spending import Accounts

        host.history.scan()
        return Accounts(host).meter(agent_id)

    if store is None:
        store = sql_store.SqlStore(host.database(sql_store.SCHEMA), host.store_time)
    if audit is None:
        audit = SqlAudit(host.database(AUDIT_SCHEMA), host.environment.now, timedelta(days=host.config.audit.keep_days))
    readers = Readers(quota=lambda: host.quota, report=host.report, spending=host.spending)
    return Access(host.environment, Domains(host.plugins, host.switches), store, audit, readers, meter)
