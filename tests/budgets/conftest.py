import pytest

from tests.budgets.team import Team
from tests.fleet.conftest import machine, postgres, server, store  # noqa: F401
from tests.history.conftest import recording  # noqa: F401


@pytest.fixture
def team():
    team = Team()
    yield team
    team.host.close()


@pytest.fixture
def team_on_each_store(store):  # noqa: F811
    team = Team(store=store)
    yield team
    team.host.close()
