"""`extender validate`."""

import click
import msgspec

from extender.errors import InputError, printable
from extender.reports.manifests import Finding, check_objects
from extender.sources.files import file_name, read_objects


def validate(files: tuple[str, ...], output: str) -> int:
    """Returns the exit code. One unreadable file does not hide the problems of the others."""
    checked, errors = 0, []
    findings: list[Finding] = []
    for path in files:
        try:
            count, found = check_objects(read_objects(path), file_name(path))
        except InputError as error:
            errors.append(printable(str(error)))
            click.echo(f"extender: {errors[-1]}", err=True)
        else:
            checked += count
            findings += found
    if output == "json":
        report = {
            "valid": not (findings or errors),
            "checked": checked,
            "problems": findings,
            "errors": errors,
        }
        click.echo(msgspec.json.format(msgspec.json.encode(report)))
    else:
        for each in findings:
            click.echo(printable(f"{each.file}: {each.object}: {each.code}: {each.message}"))
        if checked or not errors:
            click.echo(f"pods and templates checked: {checked}, problems: {len(findings)}")
    return 2 if errors else 1 if findings else 0
