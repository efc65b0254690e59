"""The rules that keep the source tree easy to find one's way in."""

import re

MAX_LINES = 500


def layers(repository):
    listed = re.search(
        r"tpuport_add_layers\(([^)]*)\)", (repository / "CMakeLists.txt").read_text()
    )
    return listed[1].split()


def sources(repository):
    return sorted((repository / "src").rglob("*.[ch]pp"))


def test_a_folder_includes_only_those_before_it(repository):
    order = layers(repository)
    upward = []
    for source in sources(repository):
        name = source.relative_to(repository / "src")
        allowed = order[: order.index(name.parts[0]) + 1]
        for header in re.findall(r'^#include "(.+/.+)"', source.read_text(), re.MULTILINE):
            if header.split("/")[0] not in allowed:
                upward.append(f"{name} includes {header}")
    assert upward == []


def test_no_source_file_is_long(repository):
    files = [*sources(repository), *(repository / "python").rglob("*.py")]
    assert [file.name for file in files if file.read_text().count("\n") > MAX_LINES] == []


def test_the_guide_shows_a_real_rule_and_its_fixture(repository):
    guide = (repository / "CONTRIBUTING.md").read_text()
    shown = re.findall(r"This is all of\s\[.*\]\((.*)\)", guide)
    assert len(shown) == 2
    assert [path for path in shown if (repository / path).read_text() not in guide] == []
