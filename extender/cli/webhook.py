"""`extender webhook`. It has no state and no credentials, so it is ready at once."""

from extender import logs
from extender.http import server
from extender.http.webhook_app import webhook_app
from extender.loops import Runner
from extender.settings import Settings


def run(settings: Settings) -> None:
    server.check_tls(settings)
    logs.configure(settings.log_level, settings.log_format)
    runner = Runner()
    server.run(webhook_app(settings, runner), settings, runner)
