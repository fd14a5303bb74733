"""`prices set` changes one table of `config.toml`, and nothing else."""

import pytest

from agentcode_usage import Host, InputError

BEFORE = """# my settings
machine = "desk"

[prices.in-house]  # ours
input = 9
cache_read = 0.5

[audit]
keep_days = 7"""


def rates_of(host, model):
    [rates] = host.prices.of(model).rates
    return rates.input, rates.output, rates.cache_read


def test_it_keeps_the_rest_of_the_file_and_an_open_host_follows(configure):
    file, host = configure(BEFORE), Host()
    assert rates_of(host, "in-house") == (9, None, 0.5)
    Host().prices.set("in-house", input=1, output="2")
    Host().prices.set('odd "name"', input=3, output=4)
    assert (rates_of(host, "in-house"), rates_of(host, 'odd "name"')) == ((1, 2, 0.5), (3, 4, None))
    assert file.read_text().startswith(BEFORE.replace("input = 9", "input = 1\noutput = 2"))


@pytest.mark.parametrize("rates", [{}, {"input": "USD"}, {"input": -1}, {"input": "nan"}, {"alias": "gpt-5"}])
def test_a_wrong_rate_changes_nothing(configure, rates):
    file = configure(BEFORE)
    with pytest.raises(InputError):
        Host().prices.set("in-house", **rates)
    assert file.read_text() == BEFORE


def test_a_table_in_another_notation_is_left_to_its_owner(configure):
    file = configure(text := "[prices]\nin-house = { input = 9 }\n")
    with pytest.raises(InputError, match="nothing was changed"):
        Host().prices.set("in-house", output=1)
    assert file.read_text() == text


def test_it_is_the_owners_command(invoke):
    assert "owner's" in invoke("prices", "set", "m", "--input", "0", env={"AGENTCODE_TOKEN": "any"}, status=2).stderr
