"""`python -m cluster up|down|install`."""

import argparse
import sys
import tomllib

import tomli_w

from cluster import programs
from cluster.control import Cluster
from cluster.site import USUAL_PORTS, write_private

FOLDER = programs.HERE.parent / ".cluster"
SETTINGS = programs.CONFIG / "local.toml"


def install() -> None:
    """Download the servers that this machine lacks."""
    programs.postgres_bin()
    programs.mongod()
    programs.activemq_classpath()
    programs.jars("zookeeper")
    programs.storm_home()
    programs.loopback_agent()


def up() -> None:
    """Start whatever is not running, and write config/local.toml."""
    install()
    cluster = Cluster(FOLDER, lasting=True)
    cluster.start()
    write_settings(cluster)
    for name in USUAL_PORTS:
        if not name.startswith("supervisor"):
            print(f"{name:<10} {cluster.site.address(name)}")
    print(f"Logs are in {cluster.site.logs}, passwords in {FOLDER / 'secrets'}.")
    print("Next: stormsift submit plates --config config/local.toml")


def write_settings(cluster: Cluster) -> None:
    """Sets the addresses and accounts, and keeps any other settings that the file has gained."""
    before = tomllib.loads(SETTINGS.read_text(encoding="utf-8")) if SETTINGS.exists() else {}
    after = before | {
        key: before.get(key, {}) | value if isinstance(value, dict) else value
        for key, value in cluster.settings().items()
    }
    if after != before:
        write_private(SETTINGS, tomli_w.dumps(after))


def down() -> None:
    """Stop everything. The data stays in .cluster/."""
    Cluster(FOLDER, lasting=True).down()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m cluster")
    commands = parser.add_subparsers(required=True)
    for command in (up, down, install):
        commands.add_parser(command.__name__, help=command.__doc__).set_defaults(command=command)
    try:
        parser.parse_args().command()
    except programs.ClusterError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
