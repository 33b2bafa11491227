"""The objectives beyond the least-squares elastic net, from their definitions."""

import numpy as np
from scipy.special import logsumexp, xlogy

from bench.exchange import Answer
from bench.penalty_reference import PENALTIES
from bench.workloads import Workload


def row_losses(loss: str, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
    """eta has a column for each fit, or for each class or target of one fit."""
    if loss == "squared":
        return (y - eta) ** 2 / 2
    if loss == "multinomial":
        return logsumexp(eta, axis=1, keepdims=True) - np.take_along_axis(eta, y.astype(int), 1)
    if loss == "poisson":
        return xlogy(y, y) - y * eta - y + np.exp(eta)
    margins = (2 * y - 1) * eta
    return np.logaddexp(0, -margins) if loss == "logistic" else np.maximum(1 - margins, 0) ** 2


def _mean_loss(work: Workload, eta: np.ndarray) -> float:
    eta = eta + np.zeros((len(work.y), 1)) + (0 if work.offset is None else work.offset[:, None])
    return row_losses(work.loss, work.y.reshape(len(eta), -1), eta).sum(axis=1).mean()


def null_loss(work: Workload) -> float:
    """That of the best intercepts."""
    mean = work.y.mean(axis=0)
    if work.loss == "squared":
        return _mean_loss(work, mean)
    if work.loss == "multinomial":
        return _mean_loss(work, np.log(np.bincount(work.y.astype(int))))
    if work.loss == "poisson":
        return _mean_loss(work, np.log(mean / np.exp(work.offset).mean()))
    return _mean_loss(work, np.log(mean / (1 - mean)) if work.loss == "logistic" else 2 * mean - 1)


def glm_objectives(work: Workload, answer: Answer, alphas: np.ndarray) -> np.ndarray:
    coefs = answer.coefs.reshape(-1, work.n_outputs, work.X.shape[1])[: len(alphas)]
    intercepts = answer.intercepts.reshape(-1, work.n_outputs)
    losses = [_mean_loss(work, work.X @ w.T + b) for w, b in zip(coefs, intercepts, strict=False)]
    if work.task in PENALTIES:
        return np.add(losses, list(map(PENALTIES[work.task].value, coefs, alphas, strict=True)))
    terms = work.l1_ratio * np.abs(coefs) + (1 - work.l1_ratio) * coefs**2 / 2
    return losses + alphas * terms.sum(axis=(1, 2))
