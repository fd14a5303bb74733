from .access.agents import Agents as Agents
from .access.audit import (
    AuditEvent as AuditEvent,
    AuditSink as AuditSink,
    AuditTrail as AuditTrail,
    MemoryAudit as MemoryAudit,
)
from .access.budgets import Budgets as Budgets, Spending as Spending, SpendingMeter as SpendingMeter
from .access.domain_types import (
    Domain as Domain,
    DomainInfo as DomainInfo,
    HarnessDefault as HarnessDefault,
    ToolInfo as ToolInfo,
)
from .access.domains import Domains as Domains
from .access.gate import Admission as Admission, Gate as Gate
from .access.memory_store import MemoryStore as MemoryStore
from .access.model import (
    Agent as Agent,
    AgentRecord as AgentRecord,
    Call as Call,
    Caller as Caller,
    Changes as Changes,
    Claim as Claim,
    Clamped as Clamped,
    Dropped as Dropped,
    Grant as Grant,
    Link as Link,
    NewAgent as NewAgent,
    Reservation as Reservation,
    StoredAgent as StoredAgent,
)
from .access.refusals import Advice as Advice, RefusedError as RefusedError
from .access.room import Reservations as Reservations
from .access.service import Access as Access
from .access.store import AccessStore as AccessStore, BudgetStore as BudgetStore, GrantStore as GrantStore
from .access.tools import Tool as Tool, ToolError as ToolError, ToolResult as ToolResult
from .base.environment import Environment as Environment
from .base.errors import (
    AgentcodeError as AgentcodeError,
    Cancelled as Cancelled,
    ConfigError as ConfigError,
    InputError as InputError,
    StoreError as StoreError,
)
from .base.times import from_ms as from_ms
from .budgets.context import ToolContext as ToolContext
from .budgets.linking import SessionToLink as SessionToLink
from .budgets.running.launcher import Command as Command, Launcher as Launcher, Start as Start, Worker as Worker
from .budgets.running.runner import RunOptions as RunOptions, RunResult as RunResult
from .budgets.spending import AgentSpending as AgentSpending
from .budgets.verdict import Verdict as Verdict
from .history.explanation.results import (
    CacheRewrite as CacheRewrite,
    ExpiredCache as ExpiredCache,
    KindCost as KindCost,
    SessionExplanation as SessionExplanation,
    SessionPoint as SessionPoint,
    SubagentCost as SubagentCost,
    Unlisted as Unlisted,
)
from .history.gaps import Gap as Gap
from .history.history import History as History
from .history.live.watch import AsyncWatch as AsyncWatch, Watch as Watch
from .history.prices.service import ModelPrice as ModelPrice, Prices as Prices, Rates as Rates
from .history.records import (
    Count as Count,
    Instant as Instant,
    ModelTotal as ModelTotal,
    Request as Request,
    Retraction as Retraction,
    RunningTotal as RunningTotal,
    Session as Session,
)
from .history.reports.arrived import LiveRequest as LiveRequest
from .history.reports.calendar import Calendar as Calendar
from .history.reports.dimensions import REPORT_KEYS as REPORT_KEYS
from .history.reports.overview import Overview as Overview, OverviewRow as OverviewRow, PlanUse as PlanUse
from .history.reports.query import Selection as Selection
from .history.reports.results import (
    Report as Report,
    RequestUsage as RequestUsage,
    Row as Row,
    SessionUsage as SessionUsage,
    Subagent as Subagent,
    Sums as Sums,
)
from .history.scan.listing import Place as Place
from .history.sources.base import FileParser as FileParser, Files as Files, Source as Source
from .history.sources.json_lines import JsonLines as JsonLines, LogParser as LogParser
from .history.sources.lines import Lines as Lines, decode_json as decode_json
from .history.sources.sqlite import DatabaseParser as DatabaseParser, Sqlite as Sqlite, open_database as open_database
from .history.sources.unknown import holds_usage as holds_usage, unknown_format as unknown_format
from .hookspecs import hookimpl as hookimpl
from .host import Host as Host
from .loading.registry import PluginInfo as PluginInfo, Plugins as Plugins
from .quota.documents import last_lines as last_lines, peek_json as peek_json, read_json as read_json
from .quota.errors import QuotaError as QuotaError, QuotaErrorKind as QuotaErrorKind
from .quota.json_value import Json as Json
from .quota.probe import Probe as Probe
from .quota.provider import (
    LoginFolder as LoginFolder,
    QuotaProvider as QuotaProvider,
    QuotaSource as QuotaSource,
    Route as Route,
)
from .quota.reader import QuotaReader as QuotaReader
from .quota.readings import (
    Balance as Balance,
    Reading as Reading,
    Window as Window,
    WindowScope as WindowScope,
    percent_of as percent_of,
)
from .quota.snapshot import (
    Amount as Amount,
    CacheUse as CacheUse,
    Choice as Choice,
    ProviderFailure as ProviderFailure,
    ProviderInfo as ProviderInfo,
    ProviderQuota as ProviderQuota,
    QuotaRow as QuotaRow,
    Snapshot as Snapshot,
)
