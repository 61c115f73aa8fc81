"""The manual's examples run, and its links lead somewhere."""

import json
import re
import subprocess
import sys
from itertools import takewhile
from pathlib import Path

import httpx
import pytest
from harness import NEXTEDGE, Server, environment, eventually, free_port, program
from streams import shop_events, write_csv

from nextedge.service.cli import app
from nextedge.service.settings import Settings

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def commands(page):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    return [line for block in blocks for line in block.replace("\\\n", "").splitlines() if line]


def shell(command, url, folder):
    env = environment() | {"PATH": f"{Path(sys.executable).parent}:{Path(program('curl')).parent}", "no_proxy": "*"}
    command = command.replace("localhost:8000", url.removeprefix("http://")).replace("curl ", "curl --fail -s ")
    done = subprocess.run(command, shell=True, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, f"{command}: {done.stdout}{done.stderr}"
    return done.stdout


def test_the_demo_answers_the_readmes_calls_and_cleans_up(tmp_path):
    url = f"http://127.0.0.1:{free_port()}"
    command = [NEXTEDGE, "demo", "--events", "4000", "--port", url.rpartition(":")[2]]
    with subprocess.Popen(
        command, env=environment() | {"TMPDIR": str(tmp_path)}, stdout=subprocess.PIPE, text=True
    ) as demo:
        try:
            tour = "".join(takewhile(lambda line: not line.startswith("Dashboard"), demo.stdout))
            eventually(lambda: httpx.get(f"{url}/v1/status", timeout=60, trust_env=False).json()["events"] > 4_000)
            calls = [line for line in commands("README.md") if line.startswith("curl")]
            posted, predicted, together = (json.loads(shell(call, url, tmp_path)) for call in calls)
            printed = [shell(call, url, tmp_path) for call in re.findall(r"curl .*", tour)]
        finally:
            demo.terminate()
    assert (posted["accepted"], predicted["model"], len(together["items"]), len(printed)) == (1, "v1", 2, 12)
    assert any("sleeping-bag" in entry["item"] for entry in predicted["items"])
    assert not list(tmp_path.glob("nextedge-demo-*"))


def test_the_quick_start_runs_from_top_to_bottom(tmp_path):
    write_csv(tmp_path / "events.csv", shop_events(1_500))
    (tmp_path / "items.csv").write_text("item,title,category,price\ncedar-tent,Cedar tent,Camping,120\n")
    steps = commands("docs/quickstart.md")
    first, serve = next(n for n, step in enumerate(steps) if step.startswith("nextedge")), steps.index("nextedge serve")
    for step in steps[first:serve]:
        shell(step, "", tmp_path)
    with Server(tmp_path / "nextedge-data") as server:
        replies = [json.loads(shell(step, server.url, tmp_path)) for step in steps[serve + 1 :]]
    assert (replies[0]["accepted"], replies[1]["model"]) == (1, "v1")
    assert [entry["metadata"]["title"] for entry in replies[2]["items"]] == ["Cedar tent"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_command_and_setting_is_listed():
    page = (ROOT / "docs/cli.md").read_text(encoding="utf-8")
    assert not [name for name in Settings.model_fields if f"NEXTEDGE_{name.upper()}" not in page]
    assert not [each for each in app.registered_commands if f"`{each.name or each.callback.__name__}" not in page]
