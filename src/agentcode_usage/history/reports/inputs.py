"""What every question about a ledger is given."""

from collections.abc import Callable, Mapping

from msgspec import Struct

from agentcode_usage.base.database import Connection
from agentcode_usage.history.ledger.schema import Profile, StoredGap
from agentcode_usage.history.prices.schedule import Schedule
from agentcode_usage.history.projects import ProjectNames
from agentcode_usage.history.reports.attribution import Attribution
from agentcode_usage.history.reports.labels import LabelReader
from agentcode_usage.history.reports.lineage import Lineage, Lineages


class Inputs(Struct):
    """One consistent reading of a ledger, with all that it takes to name and price its rows."""

    db: Connection
    profiles: Mapping[int, Profile]
    schedules: Mapping[int, Schedule]
    machine: str
    """This machine's name, which its own profiles may lack."""
    attribution: Attribution
    lineages: Lineages
    projects: Callable[[], ProjectNames]
    labels: LabelReader
    gaps: list[StoredGap] = []
    notes: list[str] = []

    def project_of(self, lineage: Lineage) -> str | None:
        return self.projects().of(lineage)

    def machine_of(self, profile: int) -> str:
        return self.profiles[profile].machine or self.machine

    def labels_of(self, label_set: int, session: int, profile: int, agent: str | None) -> dict[str, str]:
        of_agent = self.attribution.labels().get(agent or "", {})
        return self.labels.of(label_set, session, self.profiles[profile].harness, of_agent)
