"""Each example runs, and does the job that it claims to."""

import os
import runpy

import numpy as np
import pytest

from tests.test_docs import ROOT

EXAMPLES = ROOT / "examples"
# What must hold of the variables that a script leaves.
CLAIMS = {
    "diabetes_path": lambda path, **_: path.converged.all(),
    "gene_selection": lambda n_wrong, fit, **_: n_wrong <= 5 and np.mean(fit.coef != 0) < 0.05,
    "insurance_pricing": lambda rates, years, claims, **_: 0.9 < rates @ years / claims.sum() < 1.1,
    "legendre_ridge": lambda test_error, log_price, **_: test_error < log_price.std() / 3,
    "matrix_completion": lambda error, best, test, baseline, **_: error(best, test) < baseline,
    "sparse_recovery": lambda recovered, image, **_: np.abs(recovered - image).max() < 1e-9,
    "text_classification": lambda accuracy, **_: accuracy > 0.85,
}


@pytest.fixture
def run(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    return lambda name: runpy.run_path(str(EXAMPLES / f"{name}.py"))


@pytest.mark.parametrize("name", sorted({p.stem for p in EXAMPLES.glob("*.py")} - {"real_data"}))
def test_an_example_does_its_job(name, run):
    if name != "diabetes_path" and "REGCORE_DATA" not in os.environ:
        pytest.skip("REGCORE_DATA is not set")
    assert CLAIMS[name](**run(name))


@pytest.mark.parametrize("is_set", [False, True])
def test_an_example_names_the_data_that_it_lacks(is_set, run, monkeypatch, tmp_path):
    monkeypatch.delenv("REGCORE_DATA", raising=False)
    if is_set:
        monkeypatch.setenv("REGCORE_DATA", str(tmp_path))
    with pytest.raises(SystemExit, match=r"needs golub\.npz.*REGCORE_DATA"):
        run("gene_selection")
