"""The manual says what the code does."""

import re

import pytest
import yaml

from onnxgate.domain.policy import Policy
from onnxgate.settings import PREFIX, Settings
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), f"{target}#{anchor}"


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/([\w-]+\.md)", PAGES[0].read_text()))

    assert listed == {page.name for page in PAGES[1:]}


def test_every_setting_is_listed_with_its_default(monkeypatch):
    rows = re.findall(
        rf"^\| `{PREFIX}(\w+)` \| (.*?) ?\|", (ROOT / "docs/settings.md").read_text(), re.M
    )
    stated = {name.lower(): default for name, default in rows}
    assert stated.keys() >= Settings.model_fields.keys()
    defaults = Settings()

    for name, default in stated.items():
        if literal := re.fullmatch("`(.*)`", default):
            monkeypatch.setenv(PREFIX + name.upper(), literal[1])

    assert Settings() == defaults


def test_the_example_policies_are_valid():
    text = "".join(
        (ROOT / "docs" / page).read_text()
        for page in ("policy.md", "access-control.md", "evaluation.md")
    )
    examples = re.findall(r"```yaml\n(.*?)```", text, re.DOTALL)

    assert len([Policy.model_validate(yaml.safe_load(example)) for example in examples]) == 9


@pytest.mark.parametrize("page", ["docs/architecture.md", "CONTRIBUTING.md"])
def test_the_files_that_a_guide_names_exist(page):
    folders = ["", "service/onnxgate", "service/onnxgate/domain", "workers/onnxgate_workers"]
    named = re.findall(r"`([\w.][\w/]*(?:/|\.py|\.md|\.txt))`", (ROOT / page).read_text())

    missing = {path for path in named if not any((ROOT / f / path).exists() for f in folders)}

    assert len(named) > 20 and missing == set()
