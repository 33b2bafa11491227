"""Every function of regcore.prox against its NumPy twin, and every twin against its definition."""

import inspect
import os
import subprocess
import sys

import cvxpy as cp
import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import regcore as rc
from regcore import _isa, prox
from tests import prox_twins as twins

POWERS = [0.05, 0.3, 1 / 2, 2 / 3, 0.9, 1, 1.1, 1.5, 2, 3, 7.5]
# The first argument is the level. "groups" and "weights" stand for ones that suit the shape.
ELEMENTWISE = [
    ("soft_threshold", 0.7),
    ("hard_threshold", 0.7),
    ("l2", 0.7),
    ("elastic_net", 0.7, 0.4),
    ("project_max", 0.7),
    *[("lq", 0.4, q) for q in POWERS],
    *[("mcp", 0.4, 3, step) for step in (0, 1, 2.9, 3, 7)],
    *[("scad", 0.4, 3.5, step) for step in (0, 1, 2.4, 2.5, 3, 4.5, 7)],
]
COUPLED = [
    ("group_l2", 0.8, "groups"),
    ("group_l2", 0.8, "groups", 0.4),
    ("group_l2", 0.8, "groups", 1),
    ("l21", 1.6),
    ("l21", 1.6, -1),
    ("slope", 1.2, "weights"),
    ("nuclear", 1.5),
    ("project_l0", 5),
    ("project_l1", 3.0),
    ("project_l2", 2.0),
    ("project_group", 4.0, "groups"),
    ("project_l21", 3.0),
    ("project_l21", 3.0, -1),
    ("project_nuclear", 3.0),
    ("max_norm", 1.6),
    ("max_norm", 1.6, -1),
]
ALL = ELEMENTWISE + COUPLED
SHAPES = [(), (0,), (3, 0), (0, 3), (1,), (7,), (301,), (4, 9), (41, 3), (3, 4, 5)]


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: "-".join(map(str, case)))


def normal(shape, seed=0):
    return np.asarray(np.random.default_rng(seed).standard_normal(shape))


def arguments(case, shape):
    rng, length = np.random.default_rng(1), (1, *shape)[-1]
    made = {
        "groups": lambda: rng.integers(1 + length // 2, size=length) * 7 - 3,
        "weights": lambda: -np.sort(-rng.random(np.prod(shape, dtype=int))),
    }
    return [made[value]() if value in made else value for value in case[1:]]


def call(case, v, **options):
    return getattr(prox, case[0])(v, *arguments(case, np.shape(v)), **options)


def twin(case, v):
    flat = np.atleast_1d(np.asarray(v, float))
    return getattr(twins, case[0])(flat, *arguments(case, np.shape(v))).reshape(np.shape(v))


def assert_matches(result, expected, dtype=np.float64):
    assert (type(result), result.dtype, result.shape) == (np.ndarray, dtype, expected.shape)
    assert np.abs(result - expected).max(initial=0) <= (1e-12 if dtype == np.float64 else 1e-6)


def unaligned(v):
    copy = np.zeros(v.nbytes + 1, np.uint8)[1:].view(v.dtype).reshape(v.shape)
    copy[...] = v
    return copy


LAYOUTS = [
    np.copy,
    np.asfortranarray,
    lambda v: v.repeat(2, axis=-1)[..., ::2],
    lambda v: v[::-1].copy()[::-1],
    lambda v: v.swapaxes(0, 1).copy().swapaxes(0, 1),
    lambda v: v.astype(v.dtype.newbyteorder()),
    unaligned,
]


def test_the_harness_covers_the_module():
    assert {case[0] for case in ALL} == set(rc.prox.__all__)
    for name in prox.__all__:
        ours, theirs = (inspect.signature(getattr(m, name)).parameters for m in (prox, twins))
        assert [*ours] == [*(key for key in theirs if key != "out"), "out"]


@each(ALL)
def test_equals_its_twin(case):
    for seed, shape in enumerate(SHAPES):
        for v in normal(shape, seed), 0.01 * normal(shape), normal(shape).round(), np.zeros(shape):
            assert_matches(call(case, v), twin(case, v))
    v = normal((4, 9))
    for level in 0, 100:
        extreme = (case[0], level, *case[2:])
        assert_matches(call(extreme, v), twin(extreme, v))
    for given in v.tolist(), (3 * v).astype(np.int16), v > 0, v.astype(np.float16), pd.DataFrame(v):
        assert_matches(call(case, given), twin(case, given))


@each(ALL)
def test_layouts_and_out(case):
    for dtype in np.float64, np.float32:
        v = normal((3, 4, 5)).astype(dtype)
        expected = twin(case, v)
        for layout in LAYOUTS:
            given, out = layout(v), layout(np.zeros_like(v))
            given.flags.writeable = False
            assert_matches(call(case, given), expected, dtype)
            assert_array_equal(given, v)
            for source, target in (given, out), (v, layout(v)), [layout(v)] * 2:
                assert call(case, source, out=target) is target
                assert_matches(target.astype(dtype), expected, dtype)
        woven = v.repeat(2, axis=-1)
        call(case, woven[..., ::2], out=woven[..., 1::2])
        call(case, woven[..., ::2], out=woven[..., ::2])
        assert_matches(woven, expected.repeat(2, axis=-1), dtype)


@each([ELEMENTWISE[0], ("lq", 0.4, 0.3), ("project_l1", 3.0), ("project_l1", 3e5)])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_long_arrays(case, dtype):
    v = normal(1_100_003).astype(dtype)
    expected = twin(case, v)
    assert_matches(call(case, v), expected, dtype)
    assert_matches(call(case, v[:20_001]), twin(case, v[:20_001]), dtype)
    assert_matches(call(case, v, out=v), expected, dtype)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_long_outputs_that_bypass_the_cache(dtype):
    v = np.resize(normal(1009).astype(dtype), 2**25 // dtype().itemsize + 77)
    memory = np.full(v.size + 4, 9, dtype)
    prox.project_max(v, 0.5, out=memory[3:-1])
    assert np.array_equal(memory, np.pad(v.clip(-0.5, 0.5), (3, 1), constant_values=9))


def elementwise_cost(name, level, *rest):
    """The penalty on one size t."""
    if name in ("mcp", "scad"):
        gamma, step = rest
        knee, end = level * (name == "scad"), level * gamma
        # Each slope is `level` up to the knee, and falls linearly to 0 at the end.
        return lambda t: (
            step
            * level
            * (np.minimum(t, end) - (np.clip(t, knee, end) - knee) ** 2 / (2 * (end - knee)))
        )
    return {
        "soft_threshold": lambda t: level * t,
        "hard_threshold": lambda t: level**2 / 2 * (t > 0),
        "l2": lambda t: level * t**2 / 2,
        "elastic_net": lambda t: level * (rest[0] * t + (1 - rest[0]) * t**2 / 2),
        "project_max": lambda t: np.where(t <= level, 0, np.inf),
        "lq": lambda t: level * t ** rest[0],
    }[name]


@each(ELEMENTWISE)
def test_no_point_of_a_grid_beats_the_twin(case):
    v, grid, cost = np.linspace(-3, 3, 151), np.arange(-3000, 3001) / 1000, elementwise_cost(*case)
    w = twin(case, v)
    least = ((grid - v[:, None]) ** 2 / 2 + cost(np.abs(grid))).min(axis=1)
    assert ((w - v) ** 2 / 2 + cost(np.abs(w)) <= least + 1e-14).all()


def convex_norm(name, w, extra=None, l1_ratio=0):
    if "group" in name:
        parts = [np.sqrt(m.sum()) * cp.norm(w[:, m], "fro") for m in twins.members(extra)]
        return l1_ratio * cp.sum(cp.abs(w)) + (1 - l1_ratio) * sum(parts)
    if name == "slope":
        return cp.dotsort(cp.abs(w), extra)
    if "nuclear" in name:
        return cp.normNuc(w)
    if name in ("project_l1", "project_l2"):
        return cp.norm(cp.vec(w, "C"), int(name[-1]))
    return (cp.max if name == "max_norm" else cp.sum)(cp.norm(w, 2, axis=1 if extra else 0))


@each([case for case in COUPLED if case[0] != "project_l0"])
def test_cvxpy_agrees_with_the_twin(case):
    v, w = normal((3, 6)), cp.Variable((3, 6))
    level, *rest = arguments(case, v.shape)
    distance, norm = cp.sum_squares(w - v) / 2, convex_norm(case[0], w, *rest)
    if case[0].startswith(("project", "max")):
        problem = cp.Problem(cp.Minimize(distance), [norm <= level])
    else:
        problem = cp.Problem(cp.Minimize(distance + level * norm))
    problem.solve(cp.CLARABEL)
    assert_allclose(twin(case, v), w.value, atol=3e-4)


def test_no_support_beats_the_l0_twin():
    v = normal(9)
    supports = np.array([s for s in np.ndindex((2,) * 9) if sum(s) <= 4])
    assert_array_equal(twins.project_l0(v, 4), v * supports[(supports @ v**2).argmax()])


@pytest.mark.parametrize("q", [*POWERS, 1 - 1e-12, 1 + 1e-12, 1 + 1e-5, 2 + 1e-9, 1e-9, 50, 1e5])
def test_lq_is_exact_to_rounding(q):
    """The stationary point lies within a few roundings of v of the answer."""
    rng = np.random.default_rng(0)
    for unit in [1.0, 1e200 ** (1 / max(2, q)), 1e-200 ** (1 / max(2, q))]:
        strength = unit ** (2 - q)
        v = unit * np.r_[rng.uniform(0, 4, 20), 10 ** rng.uniform(-20, 20, 20)]
        for x, w in zip(v, prox.lq(v, strength, q), strict=True):
            if q < 1 and w == 0:
                assert x < 1.6 * unit
                continue
            with mpmath.workdps(60):
                x, w, s = map(mpmath.mpf, (x, w, strength))
                slack = 2e-15 * x if q < 1.5 else 3e-14 * w
                p = mpmath.mpf(2) / 3 if q == 2 / 3 else mpmath.mpf(q)
                low, high = (t + s * p * t ** (p - 1) for t in (abs(w - slack), w + slack))
                assert w <= slack or low <= x
                assert x <= high


@each(ELEMENTWISE)
def test_nan_and_infinity_pass_through(case):
    v = np.tile([np.nan, np.inf, -np.inf, 1.5, 0], 9)
    limit = case[1] if case[0] == "project_max" else np.inf
    assert_allclose(call(case, v), np.tile([np.nan, limit, -limit, twin(case, 1.5), 0], 9))


@each(COUPLED)
def test_the_other_maps_refuse_them(case):
    for value, word in (np.nan, "NaN"), (-np.inf, "infinity"):
        v = np.array([[1, 2], [value, 4]])
        with pytest.raises(ValueError, match=f"v contains {word}"):
            call(case, v, out=v)
        assert v[0, 0] == 1


@each([case for case in ALL if case[0] not in ("l2", "elastic_net", "lq", "project_l0")])
def test_units_do_not_matter(case):
    v = normal((6, 9))
    for unit in 1e200, 1e-200, 1e307, 1e-305, 1e153, 1e-160:
        assert_matches(call((case[0], case[1] * unit, *case[2:]), v * unit) / unit, twin(case, v))


@pytest.mark.parametrize("size", [1, 1e20, 1e200])
def test_a_tiny_radius_is_met(size):
    v, radius = size * np.array([[2.0, -2.0, 1.0]]), 1e-200
    assert_allclose(prox.project_l1(v, radius) / radius, [[0.5, -0.5, 0]])
    assert_allclose(prox.project_l21(v, radius) / radius, [[0.5, -0.5, 0]])
    assert_allclose(prox.project_group(v, radius, [0, 1, 2]) / radius, [[0.5, -0.5, 0]])
    assert_allclose(prox.project_l2(v, radius) / radius, [[2 / 3, -2 / 3, 1 / 3]])
    assert_allclose(prox.project_nuclear(v, radius) / radius, [[2 / 3, -2 / 3, 1 / 3]])
    assert_allclose(prox.max_norm(v, radius) / radius, [[1, -1, 1]])


@each([case for case in ALL if case[0].startswith(("project", "max"))])
def test_a_point_inside_a_ball_stays_exactly(case):
    v = normal((6, 9)) * np.geomspace(1, 1e-250, 9)
    assert_array_equal(call((case[0], 100, *case[2:]), v), v)


def test_ties_go_to_zero():
    assert_array_equal(prox.hard_threshold([2, -2, 2.5], 2), [0, 0, 2.5])
    assert_array_equal(prox.mcp([2, -2, 2.5], 1, 1, 4), [0, 0, 2.5])
    assert_array_equal(prox.scad([4, -4, 4.5], 1, 3.5, 3.5), [0.5, -0.5, 4.5])
    assert_allclose(prox.lq([1.5, -1.5, 1.5 + 1e-15], 1, 0.5), [0, 0, 1])
    assert_allclose(prox.lq([2, -2, 2 + 1e-15], 1.5, 2 / 3), [0, 0, 1])
    assert_array_equal(prox.project_l0([1, -2, 3, 2, 2], 3), [0, -2, 3, 2, 0])


SIZES = {
    "rising": lambda n: np.linspace(0, 3, n),
    "falling": lambda n: np.linspace(3, 0, n),
    "equal": lambda n: np.full(n, 1.1),
    "few values": lambda n: normal(n).round(1),
    "clustered": lambda n: 1 + normal(n) ** 3 * 10.0 ** -(np.arange(n) % 16),
    "many magnitudes": lambda n: normal(n) * np.geomspace(1e-300, 2, n),
}


@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize("n", [25, 1000, 50_000])
def test_orders_that_are_hard_to_sort_or_select(sizes, n):
    v = SIZES[sizes](n)
    for case in ("slope", 1e-290, "weights"), ("slope", 1, "weights"), ("project_l1", n / 100):
        w = call(case, v)
        assert_allclose(w, twin(case, v), atol=1e-11)
        assert len(np.unique(np.abs(w))) <= len(np.unique(np.abs(v)))


@pytest.mark.parametrize("shape", [(200, 20), (30, 100)])
def test_nuclear_is_accurate_at_any_depth_of_the_spectrum(shape):
    left, _, right = np.linalg.svd(normal(shape), full_matrices=False)
    for least in 0.5, 1e-4, 1e-12:
        values = np.geomspace(1, least, min(shape))
        for strength in np.geomspace(2, 1e-13, 14):
            expected = left * np.maximum(values - strength, 0) @ right
            assert np.linalg.norm(prox.nuclear(left * values @ right, strength) - expected) < 2e-13


def test_labels_of_any_kind():
    v, codes = normal((2, 6)), [2, 0, 2, 1, 0, 2]
    expected, words = twins.group_l2(v, 0.5, codes), np.array(["a", "b", "c"])[codes]
    mixed = [[None, (1, 2), "1"][code] for code in codes]
    for groups in words, mixed, iter(codes), pd.Categorical(words), pd.Series(mixed), np.cos(codes):
        assert_matches(prox.group_l2(v, 0.5, groups), expected)


@each([ELEMENTWISE[0], COUPLED[3]])
def test_a_bad_out(case):
    memory = normal(20)
    v = memory[:16].reshape(4, 4)
    for out, error, message in [
        ([0.0] * 16, TypeError, "must be a NumPy array"),
        (v.astype(np.float32), TypeError, "holds float32, but the result is float64"),
        (v.astype(int), TypeError, "holds int"),
        (np.empty(16), ValueError, "has shape"),
        (np.empty((2, 8)), ValueError, "has shape"),
        (np.frombuffer(bytes(128)).reshape(4, 4), ValueError, "read-only"),
        (memory[4:].reshape(4, 4), ValueError, "overlaps"),
        (v.T, ValueError, "overlaps"),
        (v[::-1], ValueError, "overlaps"),
    ]:
        with pytest.raises(error, match=message):
            call(case, v, out=out)
    v.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        call(case, v, out=v)
    assert_array_equal(memory, normal(20))


@each({case[0]: case for case in ALL}.values())
def test_a_bad_level(case):
    name = [*inspect.signature(getattr(prox, case[0])).parameters][1]
    for level in -1, np.nan, np.inf, "1", True, None, np.ones(2), 1j:
        with pytest.raises((TypeError, ValueError), match=f"^{name} must be"):
            getattr(prox, case[0])(np.ones(2), level, *arguments(case, (2,))[1:])


@pytest.mark.parametrize(
    ("name", "given", "message"),
    [
        ("l2", ([1j], 1), "Complex"),
        ("l2", (["a"], 1), "v holds text"),
        ("l2", ([[1], [1, 2]], 1), "not a rectangular"),
        ("l2", (sparse.eye_array(2), 1), "must be dense"),
        ("l2", (np.ma.masked_equal([1.0, 2], 1), 1), "masked"),
        ("elastic_net", ([1], 1, 1.5), "l1_ratio must be from 0 to 1"),
        ("lq", ([1], 1, 0), "q must be above 0"),
        ("mcp", ([1], 1, 0), "gamma must be above 0"),
        ("scad", ([1], 1, 1), "gamma must be above 1"),
        ("scad", ([1], 1, 3, -1), "step must be"),
        ("group_l2", ([1, 2], 1, [0]), "groups has 1 labels"),
        ("group_l2", ([1, 2], 1, "ab"), "sequence of labels"),
        ("group_l2", ([1, 2], 1, [[0], [1]]), "hashable"),
        ("group_l2", ([1, 2], 1, [0, np.nan]), "missing"),
        ("group_l2", ([1, 2], 1, [0, pd.NA]), "missing"),
        ("l21", ([1, 2], 1, 1), "axis is 1"),
        ("l21", ([1, 2], 1, -2), "axis must be at least -1"),
        ("slope", ([1, 2], 1, [1]), "weights has shape"),
        ("slope", ([1, 2], 1, [1, 2]), "must not rise"),
        ("slope", ([1, 2], 1, [1, -1]), "negative"),
        ("slope", ([1, 2], 1, [np.nan, 1]), "NaN"),
        ("slope", (np.broadcast_to(1.0, 2**31), 1, [1]), "takes at most"),
        ("nuclear", (np.broadcast_to(1.0, (2**16, 2**15)), 1), "too large"),
        ("project_l0", ([1, 2], 1.5), "k must be an integer"),
    ],
)
def test_bad_input(name, given, message):
    with pytest.raises((TypeError, ValueError), match=message):
        getattr(prox, name)(*given)


@pytest.mark.parametrize("name", ["baseline", "avx2", "avx512"])
def test_instruction_set(name):
    """The tests that reach the vector kernels, again on each of the other tables."""
    if name not in _isa.available or name == _isa.selected:
        pytest.skip(f"{name} is absent or in use in this process")
    command = [sys.executable, "-m", "pytest", "-qx", __file__]
    command += ["-k", "equals or layouts or long or exact or nan or units or ties"]
    run = subprocess.run(command, env=os.environ | {"REGCORE_SIMD": name}, capture_output=True)
    assert run.returncode == 0, run.stdout.decode() + run.stderr.decode()
