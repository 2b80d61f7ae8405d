"""Log formats. Whatever users wrote, a record is one line."""

import json
import logging
import time

from extender.text import printable


class _TextFormatter(logging.Formatter):
    converter = staticmethod(time.gmtime)
    default_time_format = "%Y-%m-%dT%H:%M:%S"
    default_msec_format = "%s.%03dZ"

    def format(self, record: logging.LogRecord) -> str:
        return f"{self.formatTime(record)} {record.levelname} {printable(super().format(record))}"


class _JsonFormatter(_TextFormatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": self.formatTime(record),
            "level": record.levelname.lower(),
            "message": logging.Formatter.format(self, record),
        }
        subjects = {key: getattr(record, key) for key in ("pod", "node") if hasattr(record, key)}
        return json.dumps(line | subjects)


def configure(level: str, style: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter() if style == "json" else _TextFormatter())
    # Libraries stay at "error": their debug lines can hold credentials.
    logging.basicConfig(level=logging.ERROR, handlers=[handler], force=True)
    logging.getLogger("extender").setLevel(level.upper())
