import pytest


@pytest.fixture
def assert_pinned(tmp_path):
    """Holds a set of lines to a file of them."""

    def check(lines, file):
        pinned = set(file.read_text().splitlines())
        updated = tmp_path / file.name
        updated.write_text("".join(f"{line}\n" for line in sorted(lines)))
        assert not pinned - lines, "programs rely on these, so they must keep working"
        assert not lines - pinned, f"to make these public, copy {updated} over {file}"

    return check
