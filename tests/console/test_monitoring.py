import json
import re
import socket
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from stormsift.settings.load import load_settings
from tests.console import sample

DASHBOARD = Path(__file__).parents[2] / "config" / "grafana-dashboard.json"


def families(client):
    answer = client.get("/metrics")
    assert answer.status_code == 200
    return list(text_string_to_metric_families(answer.text))


def samples(client):
    return {(each.name, *each.labels.values()): each.value for family in families(client) for each in family.samples}


def test_metrics_show_the_stored_counts(filled, client_for):
    client = client_for(filled)
    found = samples(client)
    assert found["stormsift_database_up",] == 1
    assert found["stormsift_records_total", "plates"] == 1200
    assert found["stormsift_late_records_total", "plates"] == 3
    assert found["stormsift_rejects_total", "plates", "bad_time"] == 1
    assert found["stormsift_records_total", "lift"] == 0
    assert client.get("/readyz").status_code == 200


def test_a_database_that_is_away_shows(client_for):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"postgresql://user:{sample.TOKEN}@127.0.0.1:{closed.getsockname()[1]}/results"
        client = client_for(load_settings(values={"db": url}))
        assert samples(client) == {("stormsift_database_up",): 0}
        assert client.get("/healthz").status_code == 200
        assert client.get("/readyz").status_code == 503
        answer = client.get("/api/status")
        assert answer.json()["code"] == "unavailable"
        assert sample.TOKEN not in answer.text + client.get("/api/about").text


def test_the_dashboard_shows_each_metric_and_no_other(filled, client_for):
    queries = [target["expr"] for panel in json.loads(DASHBOARD.read_text())["panels"] for target in panel["targets"]]
    served = {family.name + "_total" * (family.type == "counter") for family in families(client_for(filled))}
    assert set(re.findall(r"stormsift_\w+", " ".join(queries))) == served
