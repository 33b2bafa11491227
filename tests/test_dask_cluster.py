"""Fits on a real cluster: two worker processes, on the loopback."""

import logging
import os
import signal

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import regcore as rc
from tests.clusters import assert_same_fit, cut, rounds, sample


@pytest.fixture(scope="module")
def client():
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL,
        memory_limit=None,
    )
    with cluster, Client(cluster) as client:
        yield client


class Cosh(rc.losses.Loss):
    def value(self, y, eta):
        return np.cosh((eta - y) / 9) - 1

    def gradient(self, y, eta):
        return np.sinh((eta - y) / 9) / 9

    def curvature(self, y, eta):
        return np.cosh((eta - y) / 9) / 81


@pytest.mark.parametrize("loss", ["squared", "logistic", "multinomial"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_cross_validation(client, form, loss):
    X, y = sample(loss, 400)
    options = {"alphas": [0.05, 0.02], "cv": 3, "loss": loss, "tol": 1e-10}
    blocks = client.persist(cut(form(X), y, rows=70))
    found, expected = rc.cross_validate(*blocks, **options), rc.cross_validate(X, y, **options)
    assert_allclose(found.scores, expected.scores, rtol=1e-4)
    assert_same_fit(found.best, expected.best, atol=1e-4)


def test_a_wide_fit_and_its_predictions(client):
    X, y = sample("logistic", 200, 2200)
    blocks = client.persist(cut(X, y, rows=100))
    found = rc.solve(*blocks, 0.1, loss="logistic")
    assert_same_fit(found, rc.solve(X, y, 0.1, loss="logistic", tol=1e-10), atol=1e-3)
    assert_allclose(found.predict(blocks[0]).compute(), found.predict(X))


def test_a_loss_written_in_python(client):
    X, y = sample()
    found = rc.solve(*cut(X, y), 1e-3, loss=Cosh())
    assert_allclose(found.coef, rc.solve(X, y, 1e-3, loss=Cosh()).coef, atol=1e-6)


def test_a_workers_error_reaches_the_user(client):
    X, y = sample()
    X[77, 2] = np.nan
    with pytest.raises(ValueError, match=r"^X column 2 contains NaN$"):
        rc.solve(*cut(X, y))


@pytest.mark.parametrize("how", ["merge", "set_index"])
def test_a_shuffle_between_workers_is_refused(client, how):
    table = dd.from_dict({"a": np.arange(40.0), "key": np.arange(40) % 7}, 4)
    table = table.set_index("key") if how == "set_index" else table.merge(table[["key"]], on="key")
    with pytest.raises(ValueError, match="comes from a shuffle"):
        rc.solve(table[["a"]], table["a"])


def read_or_die(block, marks, fatal_read):
    """The block, unless this is the fatal one among all reads."""
    count = 0
    while True:
        try:
            (marks / str(count := count + 1)).touch(exist_ok=False)
            break
        except FileExistsError:
            continue
    if count == fatal_read:
        os.kill(os.getpid(), signal.SIGKILL)
    return block


@pytest.mark.parametrize(("loss", "fatal_read"), [("squared", 4), ("logistic", 21)])
def test_a_worker_that_dies_in_mid_fit_changes_nothing(client, tmp_path, loss, fatal_read):
    X, y = cut(*sample(loss, 600), rows=100)
    options = {"alphas": [0.02], "cv": 3, "loss": loss}
    client.wait_for_workers(2)
    with rounds() as log:
        expected = rc.cross_validate(X, y, **options)
    assert 6 * len(log) > fatal_read
    before = set(client.run(os.getpid).values())
    doomed = da.map_blocks(read_or_die, X, tmp_path, fatal_read, meta=X._meta)
    found = rc.cross_validate(doomed, y, **options)
    client.wait_for_workers(2)
    assert len(before - set(client.run(os.getpid).values())) == 1
    assert_array_equal(found.scores, expected.scores)
    assert_array_equal(found.best.coef, expected.best.coef)
