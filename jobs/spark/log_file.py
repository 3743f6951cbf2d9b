"""This process's Spark log. It is removed at exit, unless a failure keeps it."""

import atexit
import os
import re
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

_MASK = "***"
_SECRET_VARIABLES = ("QTAG_JDBC_PASSWORD", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_SECRET_KEY = re.compile(r"secret|password|passwd|token|credentials?$|[._]key\b|accesskey", re.IGNORECASE)
_JDBC_URL = re.compile(r"(jdbc:\w+):\S+")
_URL_USER_INFO = re.compile(r"(?<=://)[^/\s]+@")
# A password inside a longer value: `password=x`, `://user:x@host`, and Oracle's `:user/x@host`.
_EMBEDDED_PASSWORDS = (
    re.compile(r"(?:password|pwd|secret|token)=(\{[^}]*\}|[^&;\s]+)", re.IGNORECASE),
    re.compile(r"://[^/:\s]*:([^/\s]+)@"),
    re.compile(r":\w+/([^/\s]+)@"),
)


class SparkLog:
    """Owns the log file, and the secrets to mask in it and in error messages."""

    def __init__(self) -> None:
        self.path: Path | None = None
        self._secrets: set[str] = set()

    def register_embedded_secrets(self, values: Iterable[str]) -> None:
        """Record the passwords inside `values`, such as JDBC URLs, which a driver may quote on their own."""
        for value in values:
            self._secrets.update(match for pattern in _EMBEDDED_PASSWORDS for match in pattern.findall(value))

    def register_conf_secrets(self, conf: Mapping[str, str]) -> None:
        """Record the values of `conf` whose keys name a secret, and the passwords inside the others."""
        self.register_embedded_secrets(conf.values())
        self._secrets.update(
            value for key, value in conf.items() if _SECRET_KEY.search(key) and value not in ("true", "false")
        )

    def redact_secrets(self, text: str) -> str:
        """Return `text` without registered secrets, passwords from the environment, or credentials in URLs."""
        secrets = {*self._secrets, *(os.environ.get(name, "") for name in _SECRET_VARIABLES)} - {""}
        for secret in sorted(secrets, key=len, reverse=True):
            text = text.replace(secret, _MASK)
        return _URL_USER_INFO.sub(f"{_MASK}@", _JDBC_URL.sub(r"\1", text))

    def create_file(self) -> Path:
        """Return the log's path. The first call creates the file, readable only by its owner."""
        if self.path is None:
            descriptor, name = tempfile.mkstemp(prefix="qtag-spark-", suffix=".log")
            os.close(descriptor)
            self.path = Path(name)
            atexit.register(self._remove_file)
        return self.path

    def read_text(self) -> str:
        """Return the log's contents, without secrets."""
        return self.redact_secrets(self.create_file().read_text(errors="replace"))

    def keep_file(self, trace: str) -> Path:
        """Append `trace`, mask the secrets in the log, cancel its removal, and return its path."""
        path = self.create_file()
        with suppress(OSError):  # the caller's own error matters more
            # In place, because the JVM still appends to this file.
            path.write_text(self.read_text() + self.redact_secrets(trace), errors="replace")
            atexit.unregister(self._remove_file)
        return path

    def _remove_file(self) -> None:
        if self.path:
            self.path.unlink(missing_ok=True)


spark_log = SparkLog()
