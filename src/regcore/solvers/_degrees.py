"""Effective degrees of freedom: the trace of the hat matrix, without the intercept."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from regcore._columns import Columns
from regcore._roots import face_root
from regcore._team import Team
from regcore._validation import Floats, Indices
from regcore.solvers._faces import Face, RowSystem, find_faces
from regcore.solvers._hessians import FaceHessian
from regcore.solvers._problem import Problem
from regcore.solvers._remainders import Images
from regcore.solvers._responses import Case, Moments, Responses
from regcore.solvers._run import Run
from regcore.solvers._solutions import Solutions, by_group

# The trace is exact if the face's features or the rows are no more than this. Otherwise it is
# estimated from this many random vectors.
_LARGEST_EXACT, _N_PROBES = 2048, 4
# The Gram of no more dense columns than this is quicker to make than a copy of them.
_MOST_QUICK_COLUMNS = 256


def degrees_of_freedom(
    run: Run, alphas: Floats, solutions: Solutions, refitted: Solutions | None, share: float
) -> Floats | Callable[[], Floats]:
    """The degrees of freedom of each solution, or of its blend with its refit.

    Where the solver has not found them they cost more than the fit, and so a function is returned.
    It keeps a copy of the chosen columns, or their Gram, and not the user's X.
    """
    problem = run.problem
    most = problem.n_counted_rows - problem.fit_intercept
    most *= problem.output_groups()[0].stop - problem.loss._couples_outputs
    df = np.minimum(solutions.records["df"], most)
    refit_df = 0 if refitted is None else np.minimum(refitted.records["df"], most)
    cases, groups = np.flatnonzero(np.isnan(df)), problem.output_groups()

    def blended() -> Floats:
        return by_group(problem, (1 - share) * df + share * refit_df)

    if not len(cases) or problem.is_remote:
        return blended()
    # Under ridge a coefficient is as free at zero as anywhere.
    is_dense = not problem.penalty._is_sparse() or solutions.features is None
    is_used = (run.design.norms != 0) & is_dense
    is_used[solutions.features if solutions.features is not None else []] = True
    used = np.flatnonzero(is_used).astype(np.intc)
    used = used if len(used) else np.zeros(1, np.intc)
    is_diagonal = problem.is_squared and problem.penalty._is_elastic_net()
    gram = _cheap_gram(run, used)
    pulls = _null_pulls(run, used) if gram is not None and is_dense and not is_diagonal else None
    part = problem.restricted(used, keep_data=gram is None)
    scales, norms = run.design.scales[used], run.design.norms[used]
    if not is_diagonal and gram is None:
        part = part.replace(y=problem.y.copy(), known_term=copy.copy(problem.known_term))

    def by_frames() -> Floats:
        own = Solutions.of(solutions.records, solutions.coefs()[:, used])
        features = np.arange(len(used), dtype=np.intc)
        steps = [(i, groups[k]) for i, k in zip(*np.divmod(cases, df.shape[1]), strict=True)]
        with part.threads as team:
            data: Columns | Moments
            if gram is None:
                data = part.columns(part.design(team), features, team)
            else:
                data = Moments(gram, pulls, scales, norms)
            responses = Responses(part, alphas, own, data, _LARGEST_EXACT)
            df.flat[cases] = responses.map(partial(_trace, responses), steps, team)
        return blended()

    def by_diagonals() -> Floats:
        coefs = sparse.csr_array(solutions.coefs())[cases][:, used]
        penalty = part.scaled_penalty_kernel(part.penalty, scales, norms)
        case_alphas = alphas[cases // df.shape[1]]
        faces = find_faces(
            coefs.toarray() if is_dense else coefs, case_alphas, penalty, scales, norms
        )
        with part.threads as team:
            if gram is not None:
                df.flat[cases] = _traces_by_gram(gram, np.arange(len(used)), faces, team)
            else:
                df.flat[cases] = _traces_by_columns(part, faces, case_alphas, team)
        return blended()

    return by_diagonals if is_diagonal else by_frames


def _cheap_gram(run: Run, used: Indices) -> Floats | None:
    problem = run.problem
    if not problem.is_squared or len(used) > min(problem.n_rows, _LARGEST_EXACT):
        return None
    gram = run.cached_gram(used)
    if gram is None and isinstance(problem.X, np.ndarray) and len(used) <= _MOST_QUICK_COLUMNS:
        return run.design.gram_of(used)
    return gram


def _null_pulls(run: Run, used: Indices) -> Floats:
    """Minus the gradient of the loss at zero, by (target, feature)."""
    columns, targets = (
        run.problem.columns(run.design, used, run.team),
        np.array(run.problem.targets),
    )
    targets -= (targets @ columns.weights * run.problem.fit_intercept)[:, None]
    targets *= columns.weights
    return columns.transposed_times(targets)


def _trace(responses: Responses, case: Case, kept: dict[bytes, Images]) -> float:
    if not len(case.positions):
        return 0.0
    frame = responses.frame(case)
    if remainders := responses.remainders(case, frame, kept):
        return remainders.trace()
    hessian = responses.hessian(case, frame)
    return hessian.trace() if hessian.size <= _LARGEST_EXACT else _estimate(hessian)


def _estimate(hessian: FaceHessian) -> float:
    pulls = hessian.random_pulls(_N_PROBES)
    trace = _climb(hessian.product, 1 / hessian.diagonal(), pulls, np.zeros_like(pulls))
    return trace - hessian.n_intercepts


def _traces_by_gram(gram: Floats, features: Any, faces: list[Face], team: Team) -> list[float]:
    def trace(face: Face) -> float:
        root, excess = face_root(gram, np.searchsorted(features, face.features), face.curvatures)
        return float(len(root) - np.einsum("ij,ij->j", root, root) @ excess)

    return team.map(trace, faces, sum(len(face.features) ** 3 for face in faces) / 50)


def _traces_by_columns(problem: Problem, faces: list[Face], alphas: Floats, team: Team) -> Floats:
    design, n_rows, df = problem.design(team), problem.n_rows, np.empty(len(faces))

    def columns_for(cases: Any) -> Columns:
        features = np.unique(np.concatenate([faces[case].features for case in cases]))
        return problem.columns(design, features.astype(np.intc), team)

    sizes = np.array([len(face.features) for face in faces])
    by_rows = np.array([face.suits_rows(n_rows) for face in faces]) & (n_rows <= _LARGEST_EXACT)
    by_gram = ~by_rows & (sizes <= _LARGEST_EXACT)
    if len(cases := np.flatnonzero(by_gram)):
        columns, some = columns_for(cases), [faces[case] for case in cases]
        df[cases] = _traces_by_gram(columns.gram(), columns.features, some, team)
    if len(cases := np.flatnonzero(by_rows)):
        system = RowSystem(columns_for(cases), problem.fit_intercept)
        for case in cases:
            root = system.move_to(faces[case], alphas[case])[0]
            df[case] = n_rows - problem.fit_intercept - np.vdot(root, root)
    if len(cases := np.flatnonzero(~by_rows & ~by_gram)):
        df[cases] = _estimate_traces(columns_for(cases), [faces[case] for case in cases])
    return df


def _estimate_traces(columns: Columns, faces: list[Face]) -> list[float]:
    """Hutchinson's estimate, whose variance is at most 2 df / probes."""
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (_N_PROBES, columns.n_rows))
    pulls = columns.transposed_times(signs * columns.roots)
    w, traces = np.zeros_like(pulls), []
    for face in faces:
        positions = np.searchsorted(columns.features, face.features)
        curvatures, inverse_diagonal = np.zeros((2, columns.size))
        curvatures[positions] = face.curvatures
        inverse_diagonal[positions] = 1 / (columns.norms[positions] ** 2 + face.curvatures)

        def product(x: Floats, curvatures: Floats = curvatures) -> Floats:
            return columns.transposed_times(columns.times(x) * columns.weights) + curvatures * x

        w *= inverse_diagonal != 0
        traces.append(_climb(product, inverse_diagonal, pulls, w))
    return traces


def _climb(
    product: Callable[[Floats], Floats], inverse_diagonal: Floats, pulls: Floats, w: Floats
) -> float:
    """The mean of pull' M^-1 pull, which is the maximum of a concave problem.

    Conjugate gradients climb it from w, in place, until a step gains next to nothing.
    """
    residual = pulls - product(w)
    value, search, last_energy = np.vdot(w, pulls + residual), np.zeros_like(w), np.inf
    for _ in range(1000):
        descent = residual * inverse_diagonal
        energy = float(np.vdot(residual, descent))
        if not energy:
            break
        search = descent + energy / last_energy * search
        image = product(search)
        if not (bend := np.vdot(search, image)) > 0:
            break
        length, last_energy = energy / bend, energy
        w += length * search
        residual -= length * image
        value += length * energy
        if length * energy < 1e-4 * value:
            break
    return float(value) / len(pulls)
