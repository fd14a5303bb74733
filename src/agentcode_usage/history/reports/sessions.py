"""Lists whole sessions, request by request."""

import hashlib
from collections import defaultdict
from functools import cache
from operator import attrgetter

import msgspec

from agentcode_usage.base.times import from_ms
from agentcode_usage.history.gaps import Gap
from agentcode_usage.history.ledger.rollup import COUNTED
from agentcode_usage.history.ledger.schema import AT, GROUP, ID, LAST_MS, STORE, Record, printed_id
from agentcode_usage.history.ledger.tables import literal_list
from agentcode_usage.history.reports.attribution import Line, Timeline
from agentcode_usage.history.reports.dimensions import SESSION_KEYS
from agentcode_usage.history.reports.inputs import Inputs
from agentcode_usage.history.reports.lineage import Lineage, inherited
from agentcode_usage.history.reports.pricing import Tally, price_of, total, usd
from agentcode_usage.history.reports.query import Query
from agentcode_usage.history.reports.results import RequestUsage, SessionUsage, Subagent, Sums

Family = dict[int, Lineage]
"""A session and its subagents."""


class SessionLister:
    def __init__(self, inputs: Inputs) -> None:
        self._db = inputs.db
        self._profiles = inputs.profiles
        self._own_ids = {id: profile.own_id for id, profile in inputs.profiles.items()}
        self._inputs = inputs
        self._project_of = inputs.project_of
        self._gaps: dict[object, list[Gap]] = defaultdict(list)  # by session, or else by harness
        for gap in inputs.gaps:
            for touched in gap.sessions or (gap.harness,):
                self._gaps[touched].append(gap.public)
        self._records: dict[int, list[tuple[Record, int, int]]] = defaultdict(list)  # with profile and labels
        self._timelines: dict[int, Timeline] = {}
        self._labels_of = cache(inputs.labels_of)

    def select(self, query: Query) -> list[SessionUsage]:
        """The sessions that were active within the query's range, the latest first."""
        families: dict[tuple[str, str], Family] = defaultdict(dict)
        lineages = self._inputs.lineages.all()
        self._timelines = self._inputs.attribution.timelines(lineages)
        for id, lineage in lineages.items():
            families[lineage[-1].harness, lineage[-1].id][id] = lineage
        chosen = [family for family in families.values() if self._is_chosen(family, query)]
        self._load_records([id for family in chosen for id in family])
        chosen = list(filter(None, map(self._remembered, chosen)))
        if query.filters.keys() - {"harness", *SESSION_KEYS}:
            chosen = [family for family in chosen if self._has_request_for(family, query)]
        sessions = [self._describe(family) for family in chosen]
        return sorted(sessions, key=lambda session: (session.last_at, session.harness, session.id), reverse=True)

    def one(self, family: Family) -> SessionUsage | None:
        """None if all of it was forgotten."""
        self._timelines = self._inputs.attribution.timelines(family)
        self._load_records(list(family))
        return self._describe(remembered) if (remembered := self._remembered(family)) else None

    def loaded_records(self) -> list[tuple[Record, int]]:
        """The records behind what was listed, each with the id of its profile."""
        return [(record, profile) for records in self._records.values() for record, profile, _ in records]

    def _is_chosen(self, family: Family, query: Query) -> bool:
        lineage = _eldest(family)
        started, last = _lifetime(family)
        return (
            started < min(query.until, LAST_MS)
            and last >= query.since
            and query.admits("harness", lineage[-1].harness)
            and query.admits("session", lineage[-1].id)
            and query.admits("project", self._project_of(lineage))
            and ("agent" not in query.filters or any(query.admits("agent", name) for name in self._agents(family)))
        )

    def _remembered(self, family: Family) -> Family:
        """Without the members that were forgotten and have made no request since."""
        return {id: lineage for id, lineage in family.items() if self._records[id] or not lineage[0].is_forgotten}

    def _has_request_for(self, family: Family, query: Query) -> bool:
        keys = query.label_keys
        for id, lineage in family.items():
            timeline = self._timeline(id, lineage)
            for record, profile, label_set in self._records[id]:
                labels = self._labels_of(label_set, id, profile, self._agent_at(timeline, record, profile))
                if query.admits_profile(self._profiles[profile]) and all(query.admits(k, labels.get(k)) for k in keys):
                    return True
        return False

    def _agent_at(self, timeline: Timeline, record: Record, profile: int) -> str | None:
        return _agent_of(timeline.at(self._inputs.machine_of(profile), record[AT]))

    def _agents(self, family: Family) -> set[str | None]:
        return {_agent_of(line) for id, lineage in family.items() for line in self._timeline(id, lineage).lines}

    def _timeline(self, id: int, lineage: Lineage) -> Timeline:
        """A session without requests goes to the agent that would have had its first."""
        inputs, entry = self._inputs, lineage[0]
        if entry.last:
            return self._timelines[id]
        began = min(entry.first, entry.latest or LAST_MS)
        return Timeline(inputs.attribution.possible(id, lineage, inputs.machine, began, began)[0])

    def _load_records(self, sessions: list[int]) -> None:
        rows = self._db.execute(
            f"SELECT id, session, profile, labels FROM record_groups WHERE session IN {literal_list(sessions)}"
        )
        groups = {id: shared for id, *shared in rows}
        for record in self._db.execute(f"{COUNTED} AND group_id IN {literal_list(groups)}"):
            session, profile, labels = groups[record[GROUP]]
            if not self._profiles[profile].is_forgotten:
                self._records[session].append((record, profile, labels))

    def _describe(self, family: Family) -> SessionUsage:
        lineage = _eldest(family)
        top = lineage[-1]
        requests, tallies, subagents = list[RequestUsage](), list[Tally](), list[Subagent]()
        timelines = {id: self._timeline(id, each) for id, each in family.items()}
        for id, (member, *ancestors) in sorted(family.items(), key=lambda item: (item[1][0].first, item[1][0].id)):
            tallies.append(Tally())
            timeline = timelines[id]
            for record, profile, label_set in self._records[id]:
                request = describe_request(self._inputs, record, profile, member.id, tallies[-1])
                request.agent = self._agent_at(timeline, record, profile)
                request.labels = dict(self._labels_of(label_set, id, profile, request.agent))
                requests.append(request)
            if ancestors:
                has_gap = any(touched in self._gaps for touched in (id, top.harness, STORE))
                subagents.append(
                    Subagent(member.id, ancestors[0].id, member.fact("title"), tallies[-1].sums(Sums, has_gap))
                )
        requests.sort(key=attrgetter("at", "id"))
        eldest = next(id for id, each in family.items() if each is lineage)
        own = [request.agent for request in requests if request.session == lineage[0].id]
        started, last = _lifetime(family)
        gaps = {str(gap): gap for touched in (*family, top.harness, STORE) for gap in self._gaps.get(touched, ())}
        session = SessionUsage(
            harness=top.harness,
            id=top.id,
            revision="",
            title=top.fact("title"),
            directory=inherited(lineage, "directory"),
            project=self._project_of(lineage),
            agent=own[-1] if own else _agent_of(timelines[eldest].first),
            channel=inherited(lineage, "channel"),
            thread=inherited(lineage, "thread"),
            started_at=from_ms(started),
            last_at=from_ms(last),
            totals=total(tallies).sums(Sums, bool(gaps)),
            requests=requests,
            subagents=subagents,
            gaps=[gap for _, gap in sorted(gaps.items())],
        )
        session.revision = self._revision(session, family)
        return session

    def _revision(self, session: SessionUsage, family: Family) -> str:
        records = sorted(
            (record[ID], self._own_ids[profile], record[AT:])
            for id in family
            for record, profile, _ in self._records[id]
        )
        facts = msgspec.structs.replace(
            session, totals=None, requests=None, subagents=None, gaps=list(map(str, session.gaps))
        )
        return hashlib.sha256(msgspec.json.encode((facts, records))).hexdigest()


def describe_request(
    inputs: Inputs, record: Record, profile_id: int, session: str, tally: Tally | None = None
) -> RequestUsage:
    """Without its agent and labels. It is added to `tally`."""
    profile, unknown = inputs.profiles[profile_id], inputs.profiles[profile_id].unknown
    id, _, at, input, output, read, write, hour, searches, _ = record
    amounts = (1, *record[AT + 1 :])
    price = pico, is_whole = price_of(profile, inputs.schedules.get(profile_id), at, input + read + write, amounts)
    if tally:
        tally.add(profile, amounts, price)
    return RequestUsage(
        printed_id(id),
        from_ms(at),
        session,
        profile.model,
        profile.provider,
        profile.mode,
        None if "input" in unknown else input,
        None if "output" in unknown else output,
        None if "cache_read" in unknown else read,
        None if "cache_write" in unknown else write,
        hour,
        searches,
        usd(pico) if pico or is_whole else None,
        "recorded" if profile.has_cost else "estimated" if pico or is_whole else None,
        profile.is_sum,
        profile.is_lower_bound,
    )


def order_of_requests(request: RequestUsage) -> tuple[object, ...]:
    """Some harnesses log whole seconds. Within one, the request with the larger prompt most likely came later."""
    return request.at, request.context or 0, request.id


def _agent_of(line: Line) -> str | None:
    return line[0] if line else None


def _eldest(family: Family) -> Lineage:
    return min(family.values(), key=lambda lineage: (len(lineage), lineage[0].first, lineage[0].id))


def _lifetime(family: Family) -> tuple[int, int]:
    members = [lineage[0] for lineage in family.values()]
    last = max(member.latest for member in members)
    started = min(member.first for member in members)
    return (last, last) if started == LAST_MS and last else (started, max(started, last))
