import re

import pytest

from peria.settings import Settings
from peria.tools import TOOL_SETS
from tests.helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for example in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
        exec(example, {})
    for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / link).exists(), link
    for name, anchor in re.findall(r"\]\(([\w/-]+\.md)?#([^)]+)", page.read_text()):
        headings = re.findall(r"^#+ (.*)", (page.parent / name if name else page).read_text(), re.MULTILINE)
        assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings], anchor


@pytest.mark.parametrize(
    ("page", "names"), [("settings.md", list(Settings.model_fields)), ("tools.md", TOOL_SETS["all"])]
)
def test_the_reference_is_complete(page, names):
    text = (ROOT / "docs" / page).read_text()
    assert [name for name in names if f"`{name}" not in text] == []


def test_the_method_can_be_read_in_one_sitting():
    section = (ROOT / "docs" / "concepts.md").read_text().split("## Reading the method")[1].split("\n## ")[0]
    files = [ROOT / "docs" / link for link in re.findall(r"\]\((\S+\.py)\)", section)]
    assert len(files) >= 7 and sum(len(file.read_text().splitlines()) for file in files) < 1500
