import re

import yaml
from prometheus_client.parser import text_string_to_metric_families
from rest_framework.test import APIClient

from hypha_site.dashboard import tallies
from tests.examples import DOCS, LOOK_ALIKES, examples
from tests.installation import until
from tests.scripts import call, say

(JOB,) = yaml.safe_load(examples("monitoring.md", "yaml")[0])["scrape_configs"]


def figures(text):
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    return {" ".join([sample.name, *sample.labels.values()]): sample.value for sample in samples}


def scrape(client):
    return client.get(JOB["metrics_path"]).content.decode()


def test_metrics_count_one_tenant_and_name_no_user(world, api):
    world.publish(limits={"steps": 1})
    for user in LOOK_ALIKES:
        world.say("Hi", say("Hello", model='m"1\n'), session=world.open(user=user))
    world.say("Look", call("lookup"))
    world.say("Refund", call("refund", amount=900))
    until(lambda: tallies.count_ended_runs() or figures(scrape(world.operator)).get("hypha_runs_total support") == 5)
    text = scrape(world.operator)
    assert {name: round(value, 6) for name, value in figures(text).items() if value and "seconds" not in name} == {
        "hypha_runs_total support": 5,
        "hypha_runs_failed_total support": 1,
        "hypha_runs_tokens_total support": 550,
        "hypha_runs_dollars_total support": 0.05,
        'hypha_model_calls_total m"1\n': 4,
        'hypha_model_calls_tokens_total m"1\n': 440,
        'hypha_model_calls_dollars_total m"1\n': 0.04,
        "hypha_model_calls_total default": 1,
        "hypha_model_calls_tokens_total default": 110,
        "hypha_model_calls_dollars_total default": 0.01,
        "hypha_runs_unfinished waiting": 1,
        "hypha_approvals_open": 1,
    }
    assert set(re.findall(r"# TYPE (\w+)", text)) == set(
        re.findall(r"`(hypha_\w+)`", (DOCS / "monitoring.md").read_text())
    )
    assert set(figures(scrape(api("operator", tenant="other"))).values()) == {0}
    others = APIClient(), world.app, api("user", user_id="c_7")
    assert [client.get(JOB["metrics_path"]).status_code for client in others] == [401, 403, 403]
