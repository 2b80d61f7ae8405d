import re
import subprocess
import sys
from pathlib import Path

import pytest

from extender.cli.main import main
from extender.fit.reasons import Reason
from tests.harness.processes import ENVIRONMENT, ROOT
from tests.unit.gpu.test_shares import PROBLEMS
from tests.unit.reports.test_nodes import FLAGS

PAGES = {path: path.read_text() for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
SESSIONS = dict(
    each for text in PAGES.values() for each in re.findall(r"```console\n\$ (.*?)\n(.*?)```", text, re.DOTALL)
)


@pytest.mark.parametrize("command", SESSIONS)
def test_commands_print_what_the_docs_show(demo, command):
    environment = ENVIRONMENT | {"PATH": f"{Path(sys.executable).parent}:{ENVIRONMENT['PATH']}"}
    line = command.replace(":8888", f":{demo.port}")
    printed = subprocess.run(
        line, shell=True, cwd=ROOT, env=environment, capture_output=True, text=True, check=True
    ).stdout
    shown = ".*".join(map(re.escape, re.split(r"(?m)^\.\.\.$", SESSIONS[command].strip())))
    assert re.fullmatch(shown, printed.strip(), re.DOTALL), printed


def test_ci_runs_the_readmes_test_command():
    (command,) = re.findall(r".*/pytest$", PAGES[ROOT / "README.md"], re.MULTILINE)
    assert command in (ROOT / ".ci/run").read_text()


def test_every_reason_code_flag_and_option_is_documented():
    reasons = list(Reason)
    codes = [codes[0] for _, codes in PROBLEMS] + [code for _, _, code, _ in FLAGS.values() if code]
    assert [
        each for each in reasons + codes if f"`{each}`" not in PAGES[ROOT / "docs/troubleshooting.md"]
    ] == []
    options = {
        name
        for command in main.commands.values()
        for option in command.params
        for name in option.opts
        if name[0] == "-"
    }
    assert [each for each in options if f"`{each}" not in PAGES[ROOT / "docs/settings.md"]] == []


def test_links_lead_somewhere():
    for page, text in PAGES.items():
        for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
            linked = (page.parent / target).resolve() if target else page
            assert linked.exists(), (page, target)
            assert not anchor or re.search(rf"# {anchor.replace('-', ' ')}\??\n", PAGES[linked].lower()), (
                page,
                anchor,
            )
