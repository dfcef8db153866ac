"""After the default search: its first and its evolved circuits on fresh folds, and the one to use."""

from collections.abc import Callable
from dataclasses import replace
from math import inf

import numpy as np

from qiskit_autoqml.engine.losses import LOSS, SCORE, SLOPE
from qiskit_autoqml.evolution.pareto import non_dominated
from qiskit_autoqml.kernel_search import selection
from qiskit_autoqml.kernel_search.data import SearchData
from qiskit_autoqml.kernel_search.default import COST, GUARDED_LOSS, DefaultSearch
from qiskit_autoqml.kernel_search.family import Family
from qiskit_autoqml.kernel_search.front import Finalist
from qiskit_autoqml.kernel_search.selection import EVOLVED, RANDOM, STANDARD, TAILORED
from qiskit_autoqml.kernel_search.validation import Validator, cross_validator
from qiskit_autoqml.support.deadline import Deadline
from qiskit_autoqml.support.threads import row_blocks

# With more rows than the search used, the promising circuits move up to these counts.
_ROW_LEVELS = (2000, 6000)
# They stay behind if one Gram matrix of a wide map would take longer than this.
_MOST_SECONDS = 2.0
# How many standard, plain and other circuits are tuned again on more rows.
_PROMOTED = (1, 3, 2)
# A first circuit whose loss is more than this factor above the best cannot win on fresh folds.
_WITHIN_REACH = 1.2
_PREDICTIONS = 2000
# Moving to more rows takes at least as long as scoring this many circuits on them.
_LEAST_SCORINGS = 80


def time_needed(rows: int) -> float:
    """Roughly the seconds that the final choice and the final SVM take, to keep back from ``max_time``."""
    return (
        1 + 10 * min(rows / _ROW_LEVELS[0], 1) ** 2 + 40 * (rows > 2 * _ROW_LEVELS[1]) + _training_time(rows)
    )


def _training_time(rows: int) -> float:
    return min(rows / 10_000, 2) ** 2


def final_choice(search: DefaultSearch, deadline: Deadline) -> tuple[list[Finalist], int, str]:
    """The front from cheap to costly, the index of the circuit to use, and what evolution added.

    To leave time for training before ``deadline``, it uses fewer rows and drops the least promising circuits.
    """
    rng, rows = np.random.default_rng(search.final_seed), search.sample
    genomes, origins = _candidates(search)
    deadline = deadline.shifted(-_training_time(len(search.data.y)))
    per_circuit = search.validator.seconds / max(1, len(search.validator.known))
    # A backend has measured the search's rows already, and would charge for more.
    for level in () if search.data.on_backend else _ROW_LEVELS:
        if search.families.seconds(min(level, len(search.data.y))) > _MOST_SECONDS:
            break
        # Scoring on 6,000 rows is slow, so do it only when there are over 12,000.
        if len(search.data.y) > (len(rows.y) if level == _ROW_LEVELS[0] else 2 * level):
            more, left = search.data.sample(level, rng), deadline.seconds_left
            if _LEAST_SCORINGS * per_circuit * (len(more.y) / len(search.sample.y)) ** 2 < left:
                rows = replace(more, deadline=deadline.share(0.5))
                genomes, origins = _promoted(search, genomes, origins, rows, rng)
    validator = cross_validator(rows, _PREDICTIONS, rng)

    def evidence(block: slice) -> np.ndarray:
        def of_family(family: Family, which: np.ndarray, bits: np.ndarray) -> np.ndarray:
            verdicts, terms = validator.evidence(designs := family.decode(bits))
            guard = search.guard(family, bits, designs, origins[block][which], rows)
            trust = validator.trust(verdicts, guard / selection.fragility(designs.Cs))
            verdicts[:, SLOPE] *= trust
            return np.column_stack([verdicts[:, LOSS] * guard, trust, verdicts[:, : SLOPE + 1], terms])

        return search.families.map(of_family, genomes[block])

    table = _in_time(evidence, len(genomes), int(np.sum(origins == STANDARD)) + 2, validator, deadline)
    genomes, origins = genomes[: len(table)], origins[: len(table)]
    guarded, trust, verdicts, terms = np.hsplit(table, [1, 2, 5])
    guarded = guarded[:, 0] + selection.burden_of_proof(guarded[:, 0], terms, origins)
    finalists = list(map(_finalist, [search] * len(genomes), genomes, origins, verdicts, guarded))
    costs = np.array([finalist.figures["cost"] for finalist in finalists])

    given = [index for index, finalist in enumerate(finalists) if finalist.origin == "given"]
    shown, chosen, unevolved = selection.decide(costs, guarded, terms, origins, given)
    account = evolution_account(finalists[chosen], finalists[unevolved], search.is_random)
    if rows.classes is not None and len(rows.classes) > 2:
        order = np.array(sorted(shown, key=lambda index: index != chosen))

        def calibrations(block: slice) -> np.ndarray:
            return search.families.map(
                lambda family, _, bits: validator.calibrations(family.decode(bits)), genomes[order[block]]
            )

        for index, verdict in zip(
            order, _in_time(calibrations, len(order), 1, validator, deadline), strict=False
        ):
            figures = finalists[index].figures | {"search_score": float(verdict[SCORE])}
            slope = float(verdict[SLOPE] * trust[index, 0])
            finalists[index] = replace(finalists[index], calibration_slope=slope, figures=figures)
    return [finalists[index] for index in shown], shown.index(chosen), account


def _in_time(
    work: Callable[[slice], np.ndarray], count: int, least: int, validator: Validator, deadline: Deadline
) -> np.ndarray:
    """What ``work`` gives for the first ``least`` of ``count`` circuits, and for more while time lasts."""
    if not deadline.is_set:
        return work(slice(None))
    parts = [work(slice(least))]
    for block in row_blocks(count - least, validator.designs_at_once):
        if not deadline.has_passed:
            parts.append(work(slice(least + block.start, least + block.stop)))
    return np.concatenate(parts)


def _most_promising_first(
    genomes: np.ndarray, origins: np.ndarray, losses: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The standard circuits, the best first one, and then the others by their losses."""
    is_best_first = np.arange(len(losses)) == np.where(origins == EVOLVED, inf, losses).argmin()
    order = np.lexsort((losses, ~is_best_first, origins != STANDARD))
    return genomes[order], origins[order]


def _candidates(search: DefaultSearch) -> tuple[np.ndarray, np.ndarray]:
    """The last population's front, with the first circuits that a user could have had without evolution."""
    (first, origins), values = search.first, search.first_values
    is_kept = (origins == STANDARD) | (
        values[:, GUARDED_LOSS] <= _WITHIN_REACH * values[:, GUARDED_LOSS].min()
    )
    is_kept[non_dominated(values[:, COST], values[:, GUARDED_LOSS])] = True
    front = search.strategy.front
    front = front[search.origins(search.strategy.genomes[front]) == EVOLVED]
    evolved = search.strategy.genomes[front]
    genomes = np.concatenate([first[is_kept], evolved])
    losses = np.r_[values[is_kept, GUARDED_LOSS], search.strategy.values[front, GUARDED_LOSS]]
    return _most_promising_first(genomes, np.r_[origins[is_kept], np.full(len(evolved), EVOLVED)], losses)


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
    kept = np.unique([*non_dominated(costs, losses), *np.flatnonzero(origins == STANDARD), first])
    retuned = families.map(tuned, genomes[leaders]) if len(leaders) else genomes[:0]
    both = np.r_[leaders, kept]
    return _most_promising_first(np.concatenate([retuned, genomes[kept]]), origins[both], losses[both])


def _finalist(
    search: DefaultSearch, genome: np.ndarray, origin: int, verdict: np.ndarray, guarded: float
) -> Finalist:
    family, _, bits = next(search.families.split(genome[None]))
    design, gate_set = family.decode(bits), search.cost.gate_set
    circuit, written = search.cost.tidied(design.circuit(0)), None
    name = {RANDOM: "random", EVOLVED: "random" if search.is_random else "evolved"}.get(origin, family.name)
    if given := family.as_given(bits[0], origin):
        name, (circuit, written) = "given", given
    if gate_set.names is not None:
        written = gate_set.written(circuit.to_qiskit() if written is None else written)
    figures = {"search_score": verdict[SCORE], "search_loss": verdict[LOSS], "guarded_loss": guarded}
    figures = {key: float(value) for key, value in figures.items()} | {
        "cost": search.cost.of(circuit, written)
    }
    return Finalist(
        circuit, float(design.Cs[0]), float(verdict[SLOPE]), figures, name, written, design.gamma(0)
    )


def evolution_account(chosen: Finalist, without_evolution: Finalist, is_random: bool) -> str:
    search = "Random search" if is_random else "Evolution"
    if chosen is without_evolution or chosen.origin not in ("evolved", "random"):
        return f"{search} did not improve on the first population: the choice's origin is {chosen.origin!r}."
    before, after = without_evolution.figures, chosen.figures
    return (
        f"{search} improved on the first population: the search's loss went from {before['search_loss']:.3f} "
        f"to {after['search_loss']:.3f}, and the cost from {before['cost']:g} to {after['cost']:g}."
    )
