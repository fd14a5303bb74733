"""A key that was pasted into a prompt is never stored. The keys here are made up, and built from parts."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from msgspec import msgpack

from agentcode_usage import Host, Session
from tests.history.ledgers import exported, import_into, stored_bytes
from tests.history.logs import claude_prompt, host_with, plugin, request

FORMAT_1 = Path(__file__).parents[1] / "released/format-1"
BODY = "Zq7Lm2Xv9Rt4Bn6Kc8Wd3Hs5Jf1Gp0Ya"
KEY = f"sk-ant-api03-{BODY}"


def test_secrets_are_masked_and_ordinary_titles_stay():
    prefixes = ("sk-proj-", "sk-or-v1-", "sk_live_", "ghp_", "github_pat_", "xai-", "AIza", "hf_", "acu_", "glpat-", "")
    masked = {f"use {prefix}{BODY} for it": "use [secret] for it" for prefix in prefixes} | {
        f"sk-{'a' * 30}": "[secret]",
        f"id AKIA{'Q7' * 8}.": "id [secret].",
        f"{'0f' * 16}.{BODY[:16]} fails": "[secret] fails",
        f"my key is {'0f' * 16}": "my key is [secret]",
        f"try the token {'0f' * 16}": "try the token [secret]",
        "DB_PASS=hunter2xyz fails": "DB_PASS=[secret] fails",
        "run it with --password Hunter2xyz9": "run it with --password [secret]",
        "curl -u admin:S3cr3tPw9 https://x": "curl -u admin:[secret] https://x",
        "mysql -u root -pHunter2xyz9 shop": "mysql -u root -p[secret] shop",
        "docker login -u me -p Hunter2xyz9": "docker login -u me -p [secret]",
        "OPENAI_API_KEY=abc12345xyz make": "OPENAI_API_KEY=[secret] make",
        "PGPASSWORD=swordfish psql": "PGPASSWORD=[secret] psql",
        '{"password": "open sesame"}': '{"password": "[secret]"}',
        "open postgresql://app:p@ss@db/shop": "open postgresql://app:[secret]@db/shop",
        "Authorization: Bearer abc.123.def.456": "Authorization: Bearer [secret]",
        "-----BEGIN RSA PRIVATE KEY----- MIIE ow": "-----BEGIN RSA PRIVATE KEY----- [secret]",
        f"{'word ' * 22}{KEY}": f"{'word ' * 22}[secret]",
    }
    ordinary = [
        "Port the sk-learn-pipeline-refactor branch",
        "Revert 3f786850e387550fdab836ed7e6dc881de23001b",
        "Resume 01a2d547-78e8-7b41-a69d-f7258093eafb",
        "token: refresh it when the password is wrong",
        "Fix src/components/checkout/PaymentForm2/useS3UploadProgress.tsx",
        "Rename AbstractSingletonProxyFactoryBeanV2Impl",
        "Why is http://localhost:8080/api/v1 slow?",
        "Set max_tokens=4096 and the sort key: name",
        "Make the --password option pass its tests",
        "Why does mysql -u root -p shop hang?",
        "Read task-1234567890123456789",
    ]
    wanted = masked | {title: title for title in ordinary} | {title: title for title in masked.values()}
    sessions = [Session(f"{n:03}", [request(f"{n}")], text) for n, text in enumerate(wanted)]
    titles = [session.title for session in sorted(host_with(*sessions).sessions(), key=lambda session: session.id)]
    assert dict(zip(wanted, titles, strict=True)) == wanted


@pytest.mark.parametrize("prompt", [f"Use {KEY}", f"Use {BODY}", f"Deploy it\nwith {KEY}", KEY])
def test_no_file_holds_it_and_the_log_still_resumes(claude, prompt):
    claude.path.write_bytes(claude_prompt(prompt) + claude.answer(1))
    with Host() as host:
        host.history.scan()
        claude.append(claude.answer(2))
        assert host.report().totals.output == 30
        assert BODY[:12].encode() not in stored_bytes(host) + exported(host)


def test_an_imported_title_is_masked(tmp_path):
    export = exported(host_with(Session("s", [request()], "TITLE"))).replace(b"TITLE", f"Use {KEY[:20]}…".encode())
    with Host(home=tmp_path / "there") as there:
        import_into(there, export)
        assert there.sessions()[0].title == "Use [secret]…"


def test_a_key_in_a_plugins_error_is_masked():
    def usage():
        raise ValueError(f"rejected {KEY}")

    (gap,) = Host(plugins={"acme": plugin(usage)}, entry_points=False).history.gaps()
    assert str(gap).endswith("rejected [secret]")


def test_an_upgrade_masks_the_titles_bookmarks_and_free_pages_of_a_released_ledger(home):
    path = Host().environment.data_folder / "ledger.db"
    path.parent.mkdir(parents=True)
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute("PRAGMA secure_delete = OFF")
        db.executescript((FORMAT_1 / "ledger.sql").read_text("utf-8"))
        db.execute("PRAGMA user_version = 1")
        session = {"harness": "acme", "id": "s", "first": 1, "last": 1, "facts": {"title": [0, 0, f"Use {KEY}"]}}
        db.execute("INSERT INTO sessions VALUES (1, ?)", [json.dumps(session)])
        db.execute("INSERT INTO bookmarks VALUES (1, ?)", [msgpack.encode([1, 1, 0, {"title": f"Use {KEY}"}])])
        db.execute("INSERT INTO bookmarks VALUES (2, ?)", [KEY.encode() * 2000])
        db.execute("DELETE FROM bookmarks WHERE id = 2")
    with Host() as host:
        assert [session.title for session in host.sessions(scan=False, harness="acme", session="s")] == ["Use [secret]"]
        assert BODY.encode() not in stored_bytes(host)
