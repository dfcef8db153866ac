"""After the default search: its first and its evolved circuits on fresh folds, and the one to use."""

import numpy as np

from qiskit_autoqml.engine.losses import LOSS, SCORE, SHARPNESS
from qiskit_autoqml.evolution.pareto import non_dominated
from qiskit_autoqml.kernel_search import selection
from qiskit_autoqml.kernel_search.costs import tidied
from qiskit_autoqml.kernel_search.data import SearchData
from qiskit_autoqml.kernel_search.default import COST, GUARDED_LOSS, DefaultSearch
from qiskit_autoqml.kernel_search.family import Family
from qiskit_autoqml.kernel_search.front import Finalist
from qiskit_autoqml.kernel_search.selection import EVOLVED, RANDOM, STANDARD, TAILORED
from qiskit_autoqml.kernel_search.validation import cross_validator

# With more rows than the search used, the promising circuits move up to these counts.
_ROW_LEVELS = (2000, 6000)
# How many standard, plain and other circuits are tuned again on more rows.
_PROMOTED = (1, 2, 3)
# A first circuit whose loss is more than this factor above the best cannot win on fresh folds.
_WITHIN_REACH = 1.3
_PREDICTIONS = 2000


def final_choice(search: DefaultSearch) -> tuple[list[Finalist], int, str]:
    """The front from cheap to costly, the index of the circuit to use, and what evolution added."""
    rng, rows = np.random.default_rng(search.final_seed), search.sample
    genomes, origins = _candidates(search)
    # A backend has measured the search's rows already, and would charge for more.
    for level in _ROW_LEVELS if search.tuner is search.validator else ():
        # Scoring on 6,000 rows is slow, so do it only when there are over 12,000.
        if len(search.data.y) > (len(rows.y) if level == _ROW_LEVELS[0] else 2 * level):
            rows = search.data.sample(level, rng)
            genomes, origins = _promoted(search, genomes, origins, rows, rng)
    validator = cross_validator(rows, _PREDICTIONS, rng)

    def evidence(family: Family, which: np.ndarray, bits: np.ndarray) -> np.ndarray:
        verdicts, terms = validator.evidence(designs := family.decode(bits))
        guarded = verdicts[:, LOSS] * search.guard(family, bits, designs, origins[which], rows)
        return np.column_stack([guarded, verdicts, terms])

    guarded, verdicts, terms = np.hsplit(search.families.map(evidence, genomes), [1, 4])
    guarded = guarded[:, 0] + selection.burden_of_proof(guarded[:, 0], terms, origins)
    finalists = list(map(_finalist, [search] * len(genomes), genomes, origins, verdicts, guarded))
    costs = np.array([finalist.figures["cost"] for finalist in finalists])

    def choose(among: np.ndarray) -> tuple[np.ndarray, int]:
        front = among[non_dominated(costs[among], guarded[among])]
        return front, int(front[selection.smallest_tied(guarded[front], terms[front])])

    front, chosen = choose(np.arange(len(genomes)))
    without_evolution = finalists[choose(np.flatnonzero(origins != EVOLVED))[1]]
    given = [index for index, finalist in enumerate(finalists) if finalist.origin == "given"]
    shown = sorted({*front.tolist(), *given}, key=lambda index: (costs[index], -guarded[index], index))
    account = _account(finalists[chosen], without_evolution, search.is_random)
    return [finalists[index] for index in shown], shown.index(chosen), account


def _candidates(search: DefaultSearch) -> tuple[np.ndarray, np.ndarray]:
    """The last population's front, with the first circuits that a user could have had without evolution."""
    first, origins = search.first
    values = search.values(first)
    is_kept = (origins == STANDARD) | (
        values[:, GUARDED_LOSS] <= _WITHIN_REACH * values[:, GUARDED_LOSS].min()
    )
    is_kept[non_dominated(values[:, COST], values[:, GUARDED_LOSS])] = True
    last = search.strategy.genomes[search.strategy.front]
    evolved = last[search.origins(last) == EVOLVED]
    return np.concatenate([first[is_kept], evolved]), np.r_[origins[is_kept], np.full(len(evolved), EVOLVED)]


def _promoted(
    search: DefaultSearch,
    genomes: np.ndarray,
    origins: np.ndarray,
    rows: SearchData,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """The front on more rows, with its best circuits of each origin tuned again for them."""
    families, validator = search.families, cross_validator(rows, 1, rng)

    def figures(family: Family, which: np.ndarray, bits: np.ndarray) -> np.ndarray:
        designs = family.decode(bits)
        losses = validator.verdicts(designs)[:, LOSS] * search.guard(
            family, bits, designs, origins[which], rows
        )
        is_given = [family.as_given(*pair) is not None for pair in zip(bits, origins[which], strict=True)]
        return np.column_stack([losses, search.cost(designs), is_given])

    def tuned(family: Family, _: np.ndarray, bits: np.ndarray) -> np.ndarray:
        skip = 1 if len(rows.y) < 2 * _ROW_LEVELS[0] else 3
        return families.tagged(family, family.tune(bits, validator, skip))

    losses, costs, is_given = families.map(figures, genomes).T
    order = np.argsort(losses, kind="stable")
    order = order[is_given[order] == 0]
    kinds = np.minimum(origins[order], TAILORED)
    leaders = np.concatenate([order[kinds == kind][:most] for kind, most in enumerate(_PROMOTED)])
    # The best first circuit stays, so that the account can say what evolution added.
    first = np.where(origins == EVOLVED, np.inf, losses).argmin()
    kept = np.unique([*non_dominated(costs, losses), *np.flatnonzero(is_given), first])
    retuned = families.map(tuned, genomes[leaders]) if len(leaders) else genomes[:0]
    return np.concatenate([retuned, genomes[kept]]), origins[np.r_[leaders, kept]]


def _finalist(
    search: DefaultSearch, genome: np.ndarray, origin: int, verdict: np.ndarray, guarded: float
) -> Finalist:
    family, _, bits = next(search.families.split(genome[None]))
    design, gate_set = family.decode(bits), search.cost.gate_set
    circuit, written = tidied(design.circuit(0)), None
    name = {RANDOM: "random", EVOLVED: "random" if search.is_random else "evolved"}.get(origin, family.name)
    if given := family.as_given(bits[0], origin):
        name, (circuit, written) = "given", given
    if gate_set.names is not None:
        written = gate_set.written(circuit.to_qiskit() if written is None else written)
    figures = {"search_score": verdict[SCORE], "search_loss": verdict[LOSS], "guarded_loss": guarded}
    figures = {key: float(value) for key, value in figures.items()} | {
        "cost": search.cost.of(circuit, written)
    }
    return Finalist(circuit, float(design.Cs[0]), float(verdict[SHARPNESS]), figures, name, written)


def _account(chosen: Finalist, without_evolution: Finalist, is_random: bool) -> str:
    search = "Random search" if is_random else "Evolution"
    if chosen is without_evolution or chosen.origin not in ("evolved", "random"):
        return f"{search} did not improve on the first population: the choice's origin is {chosen.origin!r}."
    before, after = without_evolution.figures, chosen.figures
    return (
        f"{search} improved on the first population: the search's loss went from {before['search_loss']:.3f} "
        f"to {after['search_loss']:.3f}, and the cost from {before['cost']:g} to {after['cost']:g}."
    )
