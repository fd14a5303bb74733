"""Ties stored and received readings to the account that is logged in now, so that a former one's are never shown."""

from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from agentcode_usage.quota.cache import Cache, digest
from agentcode_usage.quota.pace import Observation


class _Folder(Struct, frozen=True):
    """What the cache remembers of a login's folder. Accounts are hashes."""

    account: str
    since: datetime | None
    seen_at: datetime | None = None
    former: str | None = None


class _Session(Struct, frozen=True):
    account_key: str


class _FirstSeen(Struct, frozen=True):
    reading: str
    account_key: str


class Identity(Struct, frozen=True):
    """Who is logged in to a folder."""

    cache: Cache
    folder_key: str
    key: str
    """The cache keeps the account's received reading under this key."""
    since: datetime | None = None
    """A reading from before this time may be another account's."""
    former_key: str | None = None

    @classmethod
    def of_folder(
        cls, cache: Cache, now: datetime, provider: str, folder: str, who: object, written_at: datetime | None = None
    ) -> "Identity":
        """Record who is logged in to `folder`. `written_at` is when that login was last written, if that is known."""
        key, account = digest(provider, "account", folder), digest(who)
        known = cache.get(key, _Folder)
        if known is None:
            if who is None:
                return cls(cache, key, digest(key, account))
            known = _Folder(account, written_at)
        elif who is None:  # after a logout, what is stored is the former account's
            return cls(cache, key, digest(key, account), now, digest(key, known.account))
        elif known.account != account:
            # A login that was moved into place keeps its old time, which says nothing of when it came.
            since = written_at if written_at and known.seen_at and written_at > known.seen_at else now
            known = _Folder(account, since, former=known.account)
        cache.put(key, replace(known, seen_at=now))
        return cls(cache, key, digest(key, account), known.since, known.former and digest(key, known.former))

    @property
    def received(self) -> Observation | None:
        return self.cache.get(self.key, Observation)

    def owns(self, stored: Observation) -> bool:
        """False if this very reading was first seen under another account, such as the same user's other workspace."""
        key = digest(self.folder_key, stored.source)
        first = self.cache.get(key, _FirstSeen)
        if first is None or first.reading != digest(stored):
            self.cache.put(key, first := _FirstSeen(digest(stored), self.key))
        return first.account_key == self.key

    def receive(self, message: Observation, now: datetime) -> bool:
        """Save what a session's message adds. Returns False, and saves nothing, if it may be another account's."""
        session = message.reading.session
        session_key = digest("session", message.source, session)
        # A session that has had no reply yet gets all its figures under the present login, even if it was resumed.
        known = self.cache.get(session_key, _Session) if session and not message.reading.is_empty else None
        owner = known.account_key if known else self._likely_owner(message)
        if session and owner and not known:
            self.cache.put(session_key, _Session(owner))
        if owner != self.key:
            return False
        # A known session's figures were saved when they last changed, so any that it adds are new.
        message = replace(message, reading=replace(message.reading, session=None), at=now if known else message.at)
        saved = self.received
        newer = saved.updated_by(message, now, is_trusted=not saved.is_stale(now)) if saved else message
        if newer:
            self.cache.put(self.key, newer)
        return True

    def _likely_owner(self, message: Observation) -> str | None:
        """The key of the account behind a session that has not been seen before. None if it is unknown."""
        if message.reading.is_empty:
            return self.key
        if self.former_key and (former := self.cache.get(self.former_key, Observation)):
            before = {(window.key, window.resets_at): window.percent for window in former.reading.windows}
            given = {(window.key, window.resets_at): window.percent for window in message.reading.windows}
            # A cleared session keeps its figures under a new id. Without an id, the reset times must do.
            is_dated = not message.reading.session and all(resets_at for _, resets_at in given)
            if given and (given.items() <= before.items() or (is_dated and given.keys() <= before.keys())):
                return self.former_key
        return None if self.since and message.at < self.since else self.key
