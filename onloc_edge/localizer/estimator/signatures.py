"""How unmodelled faults would show in a Kalman filter, and how well they explain what it saw.

This is Willsky and Jones's generalised likelihood ratio, kept beside the filter as in Friedland's
two-stage form.
"""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True, eq=False)
class Signatures:
    """For N unknown sizes of fault, the (SIZE, N) errors that one unit of each has left behind.

    `information`, (N, N), and `scores`, (N,), are the normal equations of the innovations so far.
    """

    errors: np.ndarray
    information: np.ndarray
    scores: np.ndarray

    @classmethod
    def of(cls, errors: np.ndarray) -> "Signatures":
        """Before any measurement."""
        count = errors.shape[1]
        return cls(errors, np.zeros((count, count)), np.zeros(count))

    def with_errors(self, errors: np.ndarray) -> "Signatures":
        """After the state or the faults have moved on."""
        return replace(self, errors=errors)

    def without_evidence(self) -> "Signatures":
        """With the innovations so far set aside."""
        return Signatures.of(self.errors)

    def restarted(self, columns: slice) -> "Signatures":
        """With some faults beginning only now."""
        kept = np.ones(len(self.scores))
        kept[columns] = 0
        information = self.information * np.outer(kept, kept)
        return Signatures(self.errors * kept, information, self.scores * kept)

    def updated(
        self, jacobian: np.ndarray, spread: np.ndarray, gain: np.ndarray, innovations: np.ndarray
    ) -> "Signatures":
        """After the filter has taken innovations whose covariance is `spread`."""
        shown = jacobian @ self.errors
        weighted = np.linalg.solve(spread, shown).T
        return Signatures(
            self.errors - gain @ shown,
            self.information + weighted @ shown,
            self.scores + weighted @ innovations,
        )

    def log_likelihood_ratios(self, columns: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
        """(H,) against no fault, for H sets of K columns whose sizes have (H, K) prior sigmas."""
        scaled = self.information[columns[:, :, None], columns[:, None, :]]
        normal = np.eye(columns.shape[1]) + scaled * sigmas[:, :, None] * sigmas[:, None, :]
        scores = self.scores[columns] * sigmas
        explained = (scores * np.linalg.solve(normal, scores[..., None])[..., 0]).sum(axis=1)
        return (explained - np.linalg.slogdet(normal)[1]) / 2

    def admitting(
        self, columns: np.ndarray, sigmas: np.ndarray
    ) -> tuple["Signatures", np.ndarray, np.ndarray]:
        """As if the filter had allowed for these K faults all along.

        Also returns the (SIZE,) change of its mean, and the covariance that it must add.
        """
        errors, coupling = self.errors[:, columns], self.information[columns]
        covariance = np.linalg.inv(coupling[:, columns] + np.diag(sigmas**-2.0))
        sizes, share = covariance @ self.scores[columns], covariance @ coupling
        left = Signatures(
            self.errors - errors @ share,
            self.information - coupling.T @ share,
            self.scores - coupling.T @ sizes,
        )
        return left, errors @ sizes, errors @ covariance @ errors.T
