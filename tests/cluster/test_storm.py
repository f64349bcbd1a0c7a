"""The local Storm, tried with a topology of two workers that needs nothing of Stormsift."""

import io
import json
import time
import zipfile
from pathlib import Path

import psutil
import pytest
from streamparse.thrift import KillOptions, SubmitOptions, TopologyInitialStatus

from cluster.site import USUAL_PORTS

ECHO = Path(__file__).with_name("echo.py")


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return value


@pytest.fixture(scope="module")
def notes(cluster, tmp_path_factory):
    """The folder in which each bolt process of the running topology writes a file named by its pid."""
    folder, jar = tmp_path_factory.mktemp("echo"), io.BytesIO()
    with zipfile.ZipFile(jar, "w") as archive:
        archive.write(ECHO, "resources/echo.py")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ECHO.parent)  # the workers know the classes by this module name
        from echo import Echo
    settings = json.dumps({"topology.workers": 2, "echo.folder": str(folder)})
    with cluster.nimbus() as nimbus:
        location = nimbus.beginFileUpload()
        nimbus.uploadChunk(location, jar.getvalue())
        nimbus.finishFileUpload(location)
        options = SubmitOptions(initial_status=TopologyInitialStatus.ACTIVE)
        nimbus.submitTopologyWithOpts("echo", location, settings, Echo.thrift_topology, options)
    wait_for(lambda: len(list(folder.iterdir())) == 2)
    yield folder
    with cluster.nimbus() as nimbus:
        nimbus.killTopologyWithOpts("echo", KillOptions(wait_secs=0))


def test_tasks_are_found_in_their_workers(cluster, notes):
    bolts = cluster.tasks("echo", "note")
    assert {bolt.pid for bolt in bolts} == {int(file.name) for file in notes.iterdir()}
    assert sorted(bolt.ppid() for bolt in bolts) == sorted(worker.process.pid for worker in cluster.workers("echo"))
    assert len(cluster.tasks("echo", "numbers")) == 1


def test_every_port_is_on_loopback(cluster, notes):
    sockets = [each for process in cluster.processes() for each in connections(process) if not each.raddr]
    assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}
    servers = {cluster.site.port(name) for name in USUAL_PORTS if "." not in name}
    workers = {worker.port for worker in cluster.workers("echo")}
    assert len(workers) == 2
    assert servers | workers <= {each.laddr.port for each in sockets}


def connections(process):
    try:
        return process.net_connections("inet")
    except psutil.NoSuchProcess:
        return []


def test_no_password_is_in_a_command_line_a_log_or_the_settings(cluster, notes):
    commands = [" ".join(psutil.Process(cluster.pid(name)).cmdline()) for name in cluster.services]
    logs = [file.read_text(errors="replace") for file in cluster.site.logs.rglob("*.log")]
    public = "\n".join([*commands, *logs, cluster.settings_file.read_text()])
    files = list((cluster.site.folder / "secrets").iterdir())
    assert {file.stat().st_mode & 0o777 for file in files} == {0o600}
    assert [file.name for file in files if file.read_text() in public] == []


def test_workers_outlive_a_killed_supervisor_and_stay_in_the_cluster(cluster, notes):
    before = cluster.workers("echo")
    cluster.kill("supervisor1")
    try:
        assert cluster.pid("supervisor1") is None
        assert cluster.workers("echo") == before
    finally:
        cluster.start("supervisor1")


def test_a_killed_bolt_is_replaced(cluster, notes):
    before = set(notes.iterdir())
    cluster.tasks("echo", "note")[0].kill()
    replacement = wait_for(lambda: set(notes.iterdir()) - before).pop()
    assert int(replacement.name) in [bolt.pid for bolt in cluster.tasks("echo", "note")]
