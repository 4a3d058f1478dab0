import pytest


@pytest.fixture(scope="session")
def published(shared_data):
    return shared_data / "histfactory"
