"""PostgreSQL."""

import os
import pwd
import shutil
import stat
import tempfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import psycopg2

from cluster.programs import CONFIG, postgres_bin, run
from cluster.service import Service
from cluster.site import HOST, Site, write_private

PASSWORD_OF = {"stormsift": "db", "reader": "db_reader", "postgres": "db_admin"}


class Postgres(Service):
    stop_signal = "INT"  # TERM would wait for every client to leave

    def __init__(self, site: Site, name: str) -> None:
        super().__init__(site, name)
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            self.user = "postgres" if any(user.pw_name == "postgres" for user in pwd.getpwall()) else "nobody"

    def url(self, database: str = "stormsift", role: str = "stormsift", *, password: bool = True) -> str:
        secret = f":{self.site.password(PASSWORD_OF[role])}" if password else ""
        return f"postgresql://{role}{secret}@{self.site.address('postgres')}/{database}"

    def administer(self, statement: str) -> list[tuple[object, ...]]:
        with closing(psycopg2.connect(self.url("postgres", "postgres"), connect_timeout=10)) as connection:
            connection.autocommit = True
            cursor = connection.cursor()
            cursor.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def prepare(self) -> Sequence[str | Path]:
        programs = postgres_bin()
        if not self.folder.exists():
            self._make_folder()
        data = self.folder.resolve() / "data"
        if not data.exists():
            password = self._hand_over("password", self.site.password("db_admin"))
            options = ["--username=postgres", "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C.UTF-8"]
            run(programs / "initdb", *options, f"--pwfile={password}", data, user=self.user)
            password.unlink()
        settings = {
            "config_file": self._hand_over("postgresql.conf", (CONFIG / "postgresql.conf").read_text()),
            "listen_addresses": HOST,
            "port": self.site.port("postgres"),
            "unix_socket_directories": "",
        }
        if self.site.certificate:
            pem = self._hand_over("server.pem", self.site.certificate.read_text())
            only_tls = self._hand_over("pg_hba.conf", "hostssl all all all scram-sha-256\n")
            settings |= {"ssl": "on", "ssl_cert_file": pem, "ssl_key_file": pem, "hba_file": only_tls}
        return [programs / "postgres", "-D", data, *(f"--{key}={value}" for key, value in settings.items())]

    def ready(self) -> bool:
        try:
            has_roles = self.administer("SELECT 1 FROM pg_roles WHERE rolname = 'stormsift'")
        except psycopg2.OperationalError:
            return False
        if not has_roles:
            script = ["-X", "-v", "ON_ERROR_STOP=1", "-f", str(CONFIG / "postgresql-roles.sql")]
            self.client("psql", *script, self.url("postgres", "postgres", password=False), role="postgres")
        return True

    def client(self, program: str, *arguments: str | Path, role: str = "stormsift") -> str:
        """Runs one of PostgreSQL's own programs, with the password kept off its command line."""
        passwords = self.site.environment("db", "db_reader") | {"PGPASSWORD": self.site.password(PASSWORD_OF[role])}
        return run(postgres_bin() / program, *arguments, env=passwords)

    def _make_folder(self) -> None:
        if self.user and not all(parent.stat().st_mode & stat.S_IXOTH for parent in self.folder.parents):
            # The server's account cannot reach into a place such as /root.
            self.folder.symlink_to(tempfile.mkdtemp(prefix="stormsift-postgres-", dir="/var/lib"))
        else:
            self.folder.mkdir(mode=0o700)
        if self.user:
            shutil.chown(self.folder, self.user)

    def _hand_over(self, name: str, text: str) -> Path:
        path = self.folder.resolve() / name
        path.unlink(missing_ok=True)
        write_private(path, text)
        if self.user:
            shutil.chown(path, self.user)
        return path
