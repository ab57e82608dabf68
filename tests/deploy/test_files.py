"""The files of deploy/ that need no running service."""

import re
import sys
from pathlib import Path

import yaml
from descriptions import ROOT, output
from harness import millrace

MONITORING = ROOT / "deploy/monitoring"


def test_promtool_passes_the_configuration_and_the_alerts_unit_tests():
    output("promtool", "check", "config", MONITORING / "prometheus/prometheus.yml")
    tests = Path(__file__).with_name("alerts_test.yml")
    output("promtool", "test", "rules", tests)
    for alert in re.findall(r"alert: (\w+)", (MONITORING / "prometheus/alerts.yml").read_text()):
        assert f"alertname: {alert}" in tests.read_text()
        assert f"`{alert}`" in (ROOT / "docs/operations.md").read_text()


def test_the_committed_dashboards_are_the_generators():
    output(sys.executable, MONITORING / "dashboards.py", "--out", "made")
    made, committed = (
        {path.name: path.read_text() for path in folder.iterdir()}
        for folder in (Path("made"), MONITORING / "dashboards")
    )
    assert made == committed, "run ./dev dashboards"
    assert not any("inControlsMenu" in text for text in made.values())


def test_every_file_names_this_release():
    version = millrace("--version").stdout.split()[1]
    paths = [
        *(ROOT / "deploy").rglob("*.yaml"),
        ROOT / "deploy/Dockerfile",
        ROOT / "docs/deploying.md",
    ]
    text = "".join(path.read_text() for path in paths)
    assert set(re.findall(r'(?:millrace:|newTag: |  version: ")(\d[\d.]+)', text)) == {version}


def test_the_package_is_built_with_the_versions_that_are_tested():
    def pins(*names):
        files = [yaml.safe_load((ROOT / name).read_text()) for name in names]
        specs = [spec.split("=") for file in files for spec in file["dependencies"]]
        return {name: rest for name, *rest in specs}

    recipe = yaml.safe_load((ROOT / "deploy/conda/recipe.yaml").read_text())["requirements"]
    *common, variants = recipe["host"]
    for branch, tested in [
        ("else", pins("environment.yml")),
        ("then", pins("environment.yml", "environment-cuda.yml")),
    ]:
        for name, *pin in (spec.split() for spec in common + variants[branch] if " " in spec):
            assert [pin[0].removesuffix(".*"), *pin[1:]] == [
                tested[name][0].removesuffix(".*"),
                *tested[name][1:],
            ]


def test_the_operations_guide_quotes_messages_that_exist():
    folders = ["artifacts", "base", "cli", "engine", "job", "plan", "services", "store", "worker"]
    sources = [path for folder in folders for path in (ROOT / folder).rglob("*") if path.is_file()]
    code = re.sub(r'"\s+"', "", "".join(path.read_text() for path in sources))
    errors = (ROOT / "docs/operations.md").read_text().split("## Errors")[1]
    quotes = re.findall(r"`(.+?)`", "".join(re.findall(r"^\| (.*?) \|", errors, re.M)))
    assert len(quotes) > 40
    assert [quote for quote in quotes if quote not in code] == [
        "Permission denied"
    ]  # The system's.
