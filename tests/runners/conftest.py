import pytest


@pytest.fixture(scope="session")
def shared_build_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def keep_out_of_the_users_cache(shared_build_cache, monkeypatch):
    monkeypatch.setenv("QSMITH_CACHE", str(shared_build_cache))
