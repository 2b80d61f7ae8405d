"""`extender validate`."""

import os
from collections.abc import Iterator
from pathlib import Path

import click
import msgspec

from extender.cli.output import print_data
from extender.errors import InputError, NotAManifestError
from extender.reports.manifests import Checked, check_objects
from extender.settings import Settings
from extender.sources.files import file_name, read_objects
from extender.text import printable

_SUFFIXES = (".yaml", ".yml", ".json")
# What a shell's * brings along. A manifest may have any other name, so a fault in such a file is an error.
_OTHER_SUFFIXES = (".md", ".txt", ".sh", ".py", ".tpl", ".toml", ".env", ".png", ".svg", ".tgz", ".lock")


def validate(settings: Settings, paths: tuple[str, ...], strict: bool, output: str) -> int:
    """Returns the exit code. One unreadable file does not hide the problems of the others."""
    total, errors, passed_over = Checked(), [], []
    for path in _files(paths):
        try:
            result = _check_file(path, settings)
        except NotAManifestError as error:
            passed_over.append(printable(str(error)))
        except InputError as error:
            errors.append(_say(str(error)))
        else:
            total.objects += result.objects
            total.checked += result.checked
            total.problems += result.problems
            total.warnings += result.warnings
    nothing = not (total.objects or errors)
    only_file = passed_over[0] if nothing and len(passed_over) == 1 else None
    for note in () if only_file else passed_over:
        _say(f"passed over {note}")
    if nothing:
        errors.append(_say(f"nothing was checked: {only_file or 'the input has no Kubernetes objects'}"))
    failed = bool(total.problems or (strict and total.warnings))
    if output != "text":
        found = msgspec.structs.asdict(total)
        print_data({"valid": not (failed or errors), **found, "errors": errors, "notes": passed_over}, output)
    else:
        for each in total.problems + total.warnings:
            click.echo(printable(f"{each.file}: {each.object}: {each.code}: {each.message}"))
        if total.checked or not errors:
            warnings = f", warnings: {len(total.warnings)}" if strict else ""
            click.echo(
                f"pods and templates checked: {total.checked}, problems: {len(total.problems)}{warnings}"
            )
    return 2 if errors else int(failed)


def _say(message: str) -> str:
    click.echo(f"extender: {printable(message)}", err=True)
    return printable(message)


def _files(paths: tuple[str, ...]) -> Iterator[str]:
    for path in paths:
        if path == "-" or not os.path.isdir(path):
            yield path
            continue
        # A folder that cannot be read comes out as a file, and so as an error.
        unreadable: list[OSError] = []
        for folder, inner, names in os.walk(path, onerror=unreadable.append):
            inner[:] = sorted(name for name in inner if not name.startswith("."))
            yield from (
                os.path.join(folder, name) for name in sorted(names) if name.lower().endswith(_SUFFIXES)
            )
        yield from (error.filename for error in unreadable)


def _check_file(path: str, settings: Settings) -> Checked:
    file = Path(path)
    try:
        result = check_objects(read_objects(path), file_name(path), settings)
    except InputError:
        if not file.is_file():
            raise
        if any(
            each.name == "templates" and each.with_name("Chart.yaml").exists()
            for each in file.absolute().parents
        ):
            raise NotAManifestError(
                f"{path}: it is a chart's template; check what `helm template` prints"
            ) from None
        if file.suffix.lower() in _OTHER_SUFFIXES:
            raise NotAManifestError(f"{path}: it is neither YAML nor JSON") from None
        raise
    if not result.objects:
        raise NotAManifestError(f"{file_name(path)}: it is empty")
    return result
