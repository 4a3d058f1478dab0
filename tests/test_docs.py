"""The manual's examples run, each page as one script."""

import re
import runpy
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
COMBINE = "combine/repository/data/tutorials"
# The name that examples use for a public file: its source, then any files that it names, which keep their own names.
FILES = {
    "dimuon.csv": ["events/Zmumu_Run2011A_masses.csv"],
    "BkgOnly.json": ["histfactory/sbottom/RegionA/BkgOnly.json"],
    "signal.json": ["histfactory/sbottom/RegionA/patch.sbottom_1300_205_60.json"],
    "1Lbb.tar.gz": ["histfactory/1Lbb/1909.09226.tar.gz"],
    "workspace.root": ["roofit/sum_extended.root"],
    "parametric-analysis-datacard-input.root": [f"{COMBINE}/CAT23001/parametric-analysis-datacard-input.root"],
    "datacard_part3.txt": [
        f"{COMBINE}/longexercise/datacard_part3.txt",
        f"{COMBINE}/longexercise/datacard_part3.shapes.root",
    ],
    "datacard_part3_nocrs.txt": [
        f"{COMBINE}/longexercise/datacard_part3_nocrs.txt",
        f"{COMBINE}/longexercise/datacard_part3_nocrs.shapes.root",
    ],
}


def examples(page):
    return "\n\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE))


PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")), *sorted((ROOT / "docs" / "reference").glob("*.md"))]


@pytest.mark.parametrize("page", [p for p in PAGES if examples(p)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    script = tmp_path / "example.py"
    script.write_text(examples(page), encoding="utf-8")
    for name, (source, *companions) in FILES.items():
        if name in examples(page):
            folder = request.getfixturevalue("shared_data")
            shutil.copyfile(folder / source, name)
            for companion in companions:
                shutil.copyfile(folder / companion, Path(companion).name)
    runpy.run_path(str(script))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target


def test_the_table_of_supported_calls_is_current():
    page = runpy.run_path(str(ROOT / "tools" / "list_supported_calls.py"))["page"]()
    written = (ROOT / "docs" / "supported-calls.md").read_text(encoding="utf-8")
    assert written == page + "\n", "Run: python tools/list_supported_calls.py > docs/supported-calls.md"
