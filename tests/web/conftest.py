import html
import re
from contextlib import ExitStack, closing
from functools import partial

import jinja2
import pytest
from starlette.testclient import TestClient

from agentcode_usage import Host
from agentcode_usage.web import PagesApp
from tests.web.sample import NOW, harnesses

OWN = "http://localhost:8000"


class Client(TestClient):
    def words(self, url, status=200):
        """What a reader of the page sees."""
        response = self.get(url)
        assert response.status_code == status, response.text
        return " ".join(html.unescape(re.sub("<[^>]*>", " ", response.text)).split())


@pytest.fixture(scope="session")
def compiled_templates(tmp_path_factory):
    return jinja2.FileSystemBytecodeCache(tmp_path_factory.mktemp("templates"))


@pytest.fixture(autouse=True)
def compile_templates_once(compiled_templates, monkeypatch):
    """Compiling them anew for each app would take most of these tests' time."""
    monkeypatch.setattr(jinja2, "Environment", partial(jinja2.Environment, bytecode_cache=compiled_templates))


@pytest.fixture
def pages(home):
    """Gives a client of the pages, with their `host`. It waits for scans, as a test on a busy machine must."""
    with ExitStack() as stack:

        def pages(plugins=None, *, key=None, **options):
            options = {"clock": lambda: NOW, "entry_points": False} | options
            host = stack.enter_context(Host(plugins=harnesses() if plugins is None else plugins, **options))
            app = stack.enter_context(closing(PagesApp(host, key=key)))
            client = Client(app, base_url=OWN, headers={"Prefer": "wait", "Origin": OWN})
            client.host = host
            return client

        yield pages
