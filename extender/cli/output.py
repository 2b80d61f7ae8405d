"""Reports for scripts."""

import click
import msgspec


def print_data(report: object, style: str) -> None:
    data = (
        msgspec.yaml.encode(report)
        if style == "yaml"
        else msgspec.json.format(msgspec.json.encode(report)) + b"\n"
    )
    click.echo(data, nl=False)
