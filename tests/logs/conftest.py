import pytest


@pytest.fixture
def saved(tmp_path):
    """Saves text or bytes as a log, with line ends as given."""

    def save(content):
        path = tmp_path / "log.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save
