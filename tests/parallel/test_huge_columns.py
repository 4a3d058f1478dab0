"""A sample that fills the memory must not be copied, or even masked."""

import tracemalloc

import numpy as np
import pytest
from cluster_models import peak

import fitgraph as fg


@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_memory_mapped_column_is_used_where_it_lies(tmp_path, is_weighted):
    model, count = peak(), 2_000_000
    few = np.asarray(model.sample(1000, seed=1))
    np.save(tmp_path / "x.npy", np.tile(few, count // 1000))
    column = np.load(tmp_path / "x.npy", mmap_mode="r")
    start = {"nsig": 0.3 * count, "nbkg": 0.7 * count}
    # Compiled beforehand, so that only the fit is traced.
    fg.fit(fg.NLL(model, few, weights=few if is_weighted else None))
    tracemalloc.start()
    try:
        nll = fg.NLL(model, column, weights=column if is_weighted else None)
        assert fg.fit(nll, start=start).valid
        most = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert np.shares_memory(nll._data.columns["x"], column)
    # The first steps copy every 17th event of each column.
    assert most - (1 + is_weighted) * column.nbytes / 17 < count / 2, "A mask takes a byte for each event."
