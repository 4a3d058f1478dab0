"""Fixtures and environment that every test shares."""

import gc
import os
import tempfile
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parent.parent


def pytest_configure(config):
    # A hook rather than a fixture, so that code run while tests are collected is covered too.
    cache = tempfile.TemporaryDirectory(prefix="fitgraph-cache-", ignore_cleanup_errors=True)
    config.add_cleanup(cache.cleanup)
    environment = pytest.MonkeyPatch()
    config.add_cleanup(environment.undo)
    environment.setenv("FITGRAPH_CACHE_DIR", cache.name)
    environment.setenv("MPLBACKEND", "Agg")
    gc.set_threshold(50_000, 20, 20)


def pytest_collection_finish():
    # Thousands of tests and the libraries that they import would be searched for garbage again and again.
    gc.freeze()


@pytest.fixture(scope="session")
def shared_data():
    """The folder of reference data, which is kept outside the repository."""
    folder = Path(os.environ.get("FITGRAPH_TEST_DATA") or REPOSITORY.parent / "shared" / "data").resolve()
    if not folder.is_dir():
        reason = f"no reference data at {folder}; set FITGRAPH_TEST_DATA to its folder"
        if os.environ.get("CI", "").lower() == "true":
            pytest.fail(reason, pytrace=False)
        pytest.skip(reason)
    return folder
