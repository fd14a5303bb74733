from datetime import UTC, datetime, timedelta

from agentcode_usage.demo.home import demo_host


def test_the_demo_has_two_priced_months_of_every_harness_up_to_now():
    with demo_host() as host:
        now = datetime.now(UTC)
        everything = host.report()
        recent = host.report(by=["harness"], since=now - timedelta(hours=6))
        assert host.report(since=now - timedelta(days=61), until=now).totals == everything.totals

    assert len(everything.rows) > 40
    assert not everything.gaps
    assert not everything.unpriced_models
    assert {row.harness for row in recent.rows} == {"claude", "codex", "goose", "pi"}


def test_every_quota_provider_in_the_demo_is_a_sample():
    with demo_host() as host:
        providers = host.quota.read().providers

    assert [provider.source_label for provider in providers] == ["Sample data"] * 5


def test_the_demo_sees_only_the_time_zone_and_leaves_nothing_behind(home, monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home))

    with demo_host() as host:
        assert host.environment.variables == {"TZ": "Asia/Tokyo"}
        assert host.environment.home.is_dir()

    assert not host.environment.home.exists()
    assert not list(home.iterdir())


def test_the_demos_agents_own_requests_in_its_first_report():
    with demo_host() as host:
        assert {"lead", "billing", "mobile"} <= {row.agent for row in host.report("agent").rows}
