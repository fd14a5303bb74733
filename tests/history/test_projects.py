"""One project is one row, however its folder is spelt and wherever it is checked out."""

import shutil

import pytest

from agentcode_usage import Host, Session
from tests.history.ledgers import exported, import_into
from tests.history.logs import host_with, request


def sessions_in(*directories, **fields):
    return [Session(str(each), [request(str(each))], directory=str(each), **fields) for each in directories]


def projects(host):
    return {row.project: row.requests for row in host.report("project").rows}


def repository(folder, origin=None):
    (folder / ".git").mkdir(parents=True)
    remote = f'[remote "upstream"]\n\turl = https://example.com/other\n[remote "origin"]\n\turl = {origin}\n'
    (folder / ".git/config").write_text("[core]\n\tbare = false\n" + remote * bool(origin))
    return folder


def test_links_and_trailing_separators_lead_to_one_project(home):
    (repository(home / "shop") / "web").mkdir()
    (home / "link").symlink_to(home / "shop/web")
    (home / "notes").mkdir()
    (home / "jottings").symlink_to("notes")
    host = host_with(*sessions_in(home / "shop", home / "link", f"{home}/notes/", home / "jottings", "/gone/", "/gone"))
    assert projects(host) == {str(home / "shop"): 2, str(home / "notes"): 2, "/gone": 2}
    assert host.report(project=str(home / "jottings")).totals.requests == 2


def test_the_spellings_of_a_windows_folder_are_one_project_on_any_system():
    spellings = (r"c:\users\ann\shop", "C:/Users/Ann/Shop/", r"C:\Users\Ann\Shop", r"\\?\C:\Users\ann\Shop")
    shares = (r"\\server\Work", r"\\?\UNC\server\work")
    assert projects(host_with(*sessions_in(*spellings, r"D:\Users\Ann\Shop", *shares))) == {
        r"C:\Users\Ann\Shop": 4,
        r"D:\Users\Ann\Shop": 1,
        r"\\server\Work": 2,
    }


@pytest.mark.parametrize(("platform", "rows"), [("darwin", 1), ("linux", 3)])
def test_case_and_accents_count_only_where_the_system_tells_them_apart(platform, rows):
    sessions = sessions_in("/Users/ann/Caf\u00e9", "/users/ann/caf\u00e9", "/Users/ann/Cafe\u0301")
    assert len(projects(host_with(*sessions, platform=platform))) == rows


def test_one_repository_on_two_machines_is_one_project_under_the_local_path(home, tmp_path):
    here = repository(home / "shop", "git@example.com:acme/shop.git")
    there = repository(tmp_path / "src/store", "https://ann:hunter2@example.com:443/acme/Shop/")
    other = repository(tmp_path / "shop", "git@example.com:rival/shop.git")
    export = exported(host_with(*sessions_in(there, other), home=tmp_path / "laptop"))
    shutil.rmtree(there)
    import_into(host := host_with(*sessions_in(here)), export)
    assert (projects(host), b"hunter2" in export) == ({str(here): 2, str(other): 1}, False)
    assert host.report(project=str(there)).totals.requests == 2
    assert {session.project for session in host.sessions()} == {str(here), str(other)}


def test_a_removed_worktree_joins_its_repository_by_the_remote_in_its_log():
    logged = sessions_in("/home/dev/.acme/worktrees/a/shop", "/home/dev/projects/retail/shop", remote="ssh://host/shop")
    assert projects(host_with(*logged)) == {"/home/dev/projects/retail/shop": 2}


def test_a_folder_that_held_two_repositories_does_not_join_them():
    logged = [
        Session(f"{name} {folder}", [request(f"{name} {folder}")], directory=folder, remote=f"https://host/{name}")
        for name in "ab"
        for folder in (f"/{name}", "/workspace")
    ]
    assert projects(host_with(*logged)) == {"/a": 2, "/b": 2}


def test_a_repository_of_dotfiles_does_not_join_the_folders_of_a_home(home):
    for name in "ab":
        (home / name).mkdir()
    repository(home, "https://host/dotfiles")
    host_with(*sessions_in(home / "a", home / "b", remote="https://host/dotfiles")).history.scan()
    assert len(projects(Host())) == 2
