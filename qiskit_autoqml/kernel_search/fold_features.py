"""The features that circuits read during a cross-validation."""

from dataclasses import dataclass, field, replace

import numpy as np

from qiskit_autoqml.circuits.circuit import FEATURE
from qiskit_autoqml.circuits.gates import NONE
from qiskit_autoqml.engine.states import to_panels
from qiskit_autoqml.features.learned import RECIPES, LearnedFeatures, View
from qiskit_autoqml.kernel_search.data import SearchData
from qiskit_autoqml.kernel_search.designs import Designs
from qiskit_autoqml.support.threads import map_threads


@dataclass
class FoldFeatures:
    """A circuit reads the pool, which is view -1, or one view of the learned features.

    A view that depends on the targets is learned again for each fold, without the rows that the fold holds
    out. That happens when a circuit first reads it.
    """

    rows: SearchData
    folds: np.ndarray
    _views: dict[str, list[View]] = field(default_factory=dict)
    _pools: dict[int, list[np.ndarray]] = field(default_factory=dict)
    _panels: dict[int, np.ndarray] = field(default_factory=dict)

    def by_view(self, designs: Designs) -> tuple[Designs, dict[int, np.ndarray]]:
        """The designs with features counted from the start of their view, and each view's readers.

        The pool comes last, as it is the quickest to score on. Circuits with formulas read only the pool.
        """
        learned = self.rows.learned
        if learned is None or any(designs.formulas or ()):
            return designs, {-1: np.arange(len(designs))}
        gates = designs.gates.copy()
        views = learned.view_of(gates[..., FEATURE].max(axis=1))
        gates[..., FEATURE] -= (gates[..., FEATURE] != NONE) * np.r_[learned.starts, 0][views, None]
        readers = {view: np.flatnonzero(views == view) for view in np.unique(views)[::-1].tolist()}
        return replace(designs, gates=gates), readers

    def pools(self, view: int, threads: int) -> list[np.ndarray]:
        """The view's features of all rows: once, or for each fold of each repeat."""
        if view not in self._pools:
            self._pools[view] = self._computed(view, threads)
        return self._pools[view]

    def panels(self, view: int, threads: int) -> np.ndarray:
        """The same, as the engine takes them."""
        if view not in self._panels:
            self._panels[view] = np.array([to_panels(pool, np.float32) for pool in self.pools(view, threads)])
        return self._panels[view]

    def _computed(self, view: int, threads: int) -> list[np.ndarray]:
        rows, learned = self.rows, self.rows.learned
        if learned is None or view < 0:
            return [rows.pool]
        chosen = learned.views[view]
        values = learned.prepared(chosen.recipe, rows.pool[:, learned.inputs])
        views = self._learned_again(learned, chosen.recipe, threads) if chosen.is_learned else [chosen]
        return [one.transform(values) for one in views]

    def _learned_again(self, learned: LearnedFeatures, recipe: str, threads: int) -> list[View]:
        """The recipe's view for each fold of each repeat."""
        if recipe not in self._views:
            values, y = learned.prepared(recipe, self.rows.pool[:, learned.inputs]), self.rows.y
            trains = [repeat != fold for repeat in self.folds for fold in range(self.folds.max() + 1)]
            partner = RECIPES[recipe].partner
            partners = self._learned_again(learned, partner, threads) if partner else [None] * len(trains)
            self._views[recipe] = map_threads(
                lambda k: View.fit(recipe, values[trains[k]], y[trains[k]], partners[k]),
                range(len(trains)),
                threads,
            )
        return self._views[recipe]
