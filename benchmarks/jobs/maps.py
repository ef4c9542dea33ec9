"""Reductions of a formula of arrays. Making the map is part of gpureduce's time."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import gpureduce
from benchmarks.arrays import Shape, Source, cast, installed, namespace
from benchmarks.exact import holds_for_sample, is_statistic
from benchmarks.job import Trial
from benchmarks.jobs.groups import draw_labels, scatter
from benchmarks.jobs.reductions import Reduce
from benchmarks.peers import Peers, held_by, written_in
from benchmarks.timing import Call

_SOFTENING = 0.01


class Formula(NamedTuple):
    arrays: int
    written_with: Callable[[Any], Callable[..., Any]]  # takes the library's namespace
    is_positive: bool = False  # whether its arrays must be
    is_elementary: bool = False


def _potential(xp: Any) -> Callable[..., Any]:
    def terms(xi: Any, yi: Any, zi: Any, xj: Any, yj: Any, zj: Any, mass: Any) -> Any:
        squared = xp.square(xi - xj) + xp.square(yi - yj) + xp.square(zi - zj)
        return mass / xp.sqrt(squared + _SOFTENING)

    return terms


WEIGHTED, CHI_SQUARE, DISTANCE = "(x - y)**2 * w", "(x - y)**2 / y", "abs(x - y)"
CIRCLE, POTENTIAL = "x*x + y*y <= 1", "mass / distance"
CENTRES, SOFTPLUS = "(point - centre)**2", "log1p(exp(x))"
POLYNOMIAL, FIVE_STEPS = "(((x*0.1 + 0.2)*x + 0.3)*x + 0.4)*x + 0.5", "(x - y)**2 / (y + 1) * 0.5"
FORMULAS = {
    WEIGHTED: Formula(3, lambda xp: lambda x, y, w: xp.square(x - y) * w, True),
    CHI_SQUARE: Formula(2, lambda xp: lambda x, y: xp.square(x - y) / y, True),
    DISTANCE: Formula(2, lambda xp: lambda x, y: xp.abs(x - y)),
    CIRCLE: Formula(2, lambda _: lambda x, y: x * x + y * y <= 1),
    POLYNOMIAL: Formula(1, lambda _: lambda x: (((x * 0.1 + 0.2) * x + 0.3) * x + 0.4) * x + 0.5),
    FIVE_STEPS: Formula(2, lambda xp: lambda x, y: xp.square(x - y) / (y + 1) * 0.5, True),
    POTENTIAL: Formula(7, _potential),
    CENTRES: Formula(2, lambda xp: lambda x, y: xp.square(x - y)),
    SOFTPLUS: Formula(1, lambda xp: lambda x: xp.log1p(xp.exp(x)), False, True),
    "exp(-x**2 / 2)": Formula(1, lambda xp: lambda x: xp.exp(-xp.square(x) / 2), False, True),
    "x * log(x)": Formula(1, lambda xp: lambda x: x * xp.log(x), True, True),
    "x * tanh(x)": Formula(1, lambda xp: lambda x: x * xp.tanh(x), False, True),
    "x * sin(x)": Formula(1, lambda xp: lambda x: x * xp.sin(x), False, True),
}


def _potential_in_numba(arrays: list[Any]) -> Call:
    """The usual kernel: a thread for each body, which adds in float32 and in order."""
    cuda, softening = installed("numba.cuda"), np.float32(_SOFTENING)

    def potential(x: Any, y: Any, z: Any, mass: Any, out: Any) -> None:
        i = cuda.grid(1)
        if i < len(out):
            xi, yi, zi, total = x[i], y[i], z[i], np.float32(0)
            for j in range(len(mass)):
                dx, dy, dz = xi - x[j], yi - y[j], zi - z[j]
                total += mass[j] / math.sqrt(dx * dx + dy * dy + dz * dz + softening)
            out[i] = total

    out = arrays[-1].clone()
    held = [held_by("Numba", array) for array in (*arrays[3:], out)]
    launch = cuda.jit(potential)[-(-len(out) // 256), 256]

    def call() -> Any:
        launch(*held)
        return out

    return call


@dataclass(frozen=True)
class Map(Reduce):
    formula: str = ""  # a key of FORMULAS
    broadcasts: bool = False  # the last of several arrays is one row

    @property
    def terms_text(self) -> str:
        arrays = {1: "x", 2: "x, y", 3: "x, y, w"}.get(FORMULAS[self.formula].arrays, "...")
        return f"map(f, {arrays})"

    @property
    def notes(self) -> list[str]:
        return [f"f = `{self.formula}`", *["the last array is one row"] * self.broadcasts]

    def describe(self) -> tuple[str, list[str]]:
        options = (
            "" if self.axis is None else f", axis={self.axis}"
        ) + ", where=mask" * self.masked
        return f"{self.function}({self.terms_text}{options})", self.notes

    def draw(self, source: Source) -> list[Any]:
        if self.formula == POTENTIAL:
            *places, mass = (abs(source.normal(self.shape[:1], self.dtype)) for _ in range(4))
            return [*(place.reshape(-1, 1) for place in places), *places, mass]
        formula = FORMULAS[self.formula]
        shapes = [self.shape] * formula.arrays
        if self.formula == CENTRES:
            shapes = [(self.shape[0], 1, self.shape[2]), self.shape[1:]]
        elif self.broadcasts:
            shapes[-1] = self.shape[-1:]
        arrays = (source.values(shape, self.dtype) for shape in shapes)
        return [abs(array) + 0.5 if formula.is_positive else array for array in arrays]

    def terms_of(self, operands: list[Any]) -> Any:
        """Return the terms as the arrays' library computes them, with our last bits if they differ.

        They do in elementary functions, and in 16 bits, where PyTorch does not round a constant.
        """
        formula, is_narrow = FORMULAS[self.formula], self.dtype.endswith("float16")
        theirs = formula.written_with(namespace(operands[0]))(*operands)
        if not (formula.is_elementary or is_narrow):
            return theirs
        ours = gpureduce.map(formula.written_with(np), *operands).evaluate()
        if not float((abs(ours - theirs) / (1 + abs(theirs))).max()) <= (
            0.05 if is_narrow else 2e-6
        ):
            raise AssertionError("the terms are wrong")
        return ours

    def is_right(self, arrays: list[Any], index: Shape, result: Any) -> bool:
        """The last of the arrays is the mask, if the job has one."""
        xp = namespace(arrays[0])
        operands = [self.elements_of(index, xp.broadcast_to(a, self.shape)) for a in arrays]
        chosen = operands.pop() if self.masked else slice(None)
        terms = self.terms_of(operands)[chosen]
        return is_statistic(result, self.function.replace("count_nonzero", "sum"), terms)

    def usual_way(self, xp: Any) -> Callable[..., Any]:
        terms = FORMULAS[self.formula].written_with(xp)
        axis = () if self.axis is None else (self.axis,)
        if self.masked:  # only sums and means are
            return lambda *arrays: (
                xp.where(arrays[-1], terms(*arrays[:-1]), 0).sum(*axis)
                / (arrays[-1].sum(*axis) if self.function == "mean" else 1)
            )
        reduce = getattr(xp, self.function.replace("max", "amax"))
        return lambda *arrays: reduce(terms(*arrays), *axis)

    def _numba_loop(self, x: Any, y: Any) -> Call:
        """A plain loop, whose sum is in float64 and in order."""
        njit = installed("numba").njit(error_model="numpy")
        term = njit(FORMULAS[self.formula].written_with(np))
        start = {"sum": 0.0, "max": x.dtype.type(-np.inf), "count_nonzero": 0}[self.function]
        combine = njit((lambda a, b: max(a, b)) if self.function == "max" else (lambda a, b: a + b))

        def loop(x: Any, y: Any) -> Any:
            result = start
            for i in range(len(x)):
                result = combine(result, term(x[i], y[i]))
            return result

        return partial(njit(loop), x, y)

    def _numexpr(self, x: Any, y: Any) -> Call:
        """NumPy reduces the terms, since numexpr's own reductions are hardly faster, or slower."""
        numexpr, reduce = installed("numexpr"), getattr(np, self.function)
        numexpr.set_num_threads(gpureduce.get_num_threads())
        return lambda: reduce(numexpr.evaluate(self.formula, {"x": x, "y": y}))

    def peers(self, arrays: list[Any]) -> Peers:
        if not self.on_gpu:
            loops = {"Numba": self._numba_loop, "numexpr": self._numexpr}
            peers: Peers = {name: partial(make, *arrays) for name, make in loops.items()}
            return written_in(["NumPy"], self.usual_way, *arrays) | peers
        peers = written_in(["PyTorch", "torch.compile", "JAX"], self.usual_way, *arrays)
        if self.formula in (POTENTIAL, CENTRES):
            del peers["JAX"]  # XLA takes very long to compile a sum over all pairs.
        if self.formula == POTENTIAL and installed("numba.cuda"):
            peers["Numba"] = partial(_potential_in_numba, arrays)
        return peers

    def prepare(self, source: Source) -> Trial:
        arrays, reduce = self.draw(source), getattr(gpureduce, self.function)
        terms = FORMULAS[self.formula].written_with(np)
        masks = {"where": source.uniform(self.shape) < 0.7} if self.masked else {}
        inputs = [*arrays, *masks.values()]
        return Trial(
            lambda: reduce(gpureduce.map(terms, *arrays), self.axis, **masks),
            partial(holds_for_sample, partial(self.is_right, inputs)),
            inputs,
            self.peers(inputs),
        )


@dataclass(frozen=True)
class MapInGroups(Map):
    """`group_sum` and `histogram` of a formula. Its stored terms are timed too."""

    size: int = 0

    def describe(self) -> tuple[str, list[str]]:
        rest = f"{self.size}, (0, 4)" if self.function == "histogram" else f"labels, {self.size}"
        return f"{self.function}({self.terms_text}, {rest})", self.notes

    def prepare(self, source: Source) -> Trial:
        arrays, size, formula = self.draw(source), self.size, FORMULAS[self.formula]
        is_histogram, stored = self.function == "histogram", self.terms_of(arrays)
        labels = [] if is_histogram else [draw_labels(source, self.shape[0], size, "uniform")]

        def reduce(terms: Any) -> Any:
            if is_histogram:
                return gpureduce.histogram(terms, size, (0, 4))[0]
            return gpureduce.group_sum(terms, labels[0], size)

        def is_right(index: Shape, result: Any) -> bool:
            if not is_histogram:
                return is_statistic(result, "sum", stored[:, *index[1:]][labels[0] == index[0]])
            edges = np.array(gpureduce.histogram(stored[:1], size, (0, 4))[1].tolist())
            edges[-1] = np.nextafter(edges[-1], np.inf)
            wide, (low, high) = cast(stored, "float64"), edges[index[0] :][:2].tolist()
            return bool(result == int(((wide >= low) & (wide < high)).sum()))

        def usual_way(xp: Any) -> Callable[..., Any]:
            terms = formula.written_with(xp)
            if xp is np and is_histogram:
                return lambda *a: np.histogram(terms(*a), size, (0, 4))[0]
            if is_histogram:  # which takes no 16-bit floats
                wide = xp.float64 if self.dtype == "float64" else xp.float32
                return lambda *a: xp.histc(terms(*a).to(wide), size, 0, 4)
            how = "bincount" if xp is np and len(self.shape) == 1 else "add"
            return lambda *a: scatter(xp, how, size, terms(*a[:-1]), a[-1])

        return Trial(
            lambda: reduce(gpureduce.map(formula.written_with(np), *arrays)),
            partial(holds_for_sample, is_right),
            arrays + labels,
            written_in(["PyTorch" if self.on_gpu else "NumPy"], usual_way, *arrays, *labels),
            {"stored terms": lambda: partial(reduce, stored)},
        )
