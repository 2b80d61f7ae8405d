"""`extender validate`."""

import click
import msgspec

from extender.errors import InputError
from extender.reports.manifests import Checked, check_objects
from extender.sources.files import file_name, read_objects
from extender.text import printable


def validate(files: tuple[str, ...], output: str) -> int:
    """Returns the exit code. One unreadable file does not hide the problems of the others."""
    total, errors = Checked(), []
    for path in files:
        try:
            result = check_objects(read_objects(path), file_name(path))
        except InputError as error:
            errors.append(printable(str(error)))
            click.echo(f"extender: {errors[-1]}", err=True)
        else:
            total.checked += result.checked
            total.problems += result.problems
            total.warnings += result.warnings
    if output == "json":
        report = {"valid": not (total.problems or errors), **msgspec.structs.asdict(total), "errors": errors}
        click.echo(msgspec.json.format(msgspec.json.encode(report)))
    else:
        for each in total.problems + total.warnings:
            click.echo(printable(f"{each.file}: {each.object}: {each.code}: {each.message}"))
        if total.checked or not errors:
            click.echo(f"pods and templates checked: {total.checked}, problems: {len(total.problems)}")
    return 2 if errors else 1 if total.problems else 0
