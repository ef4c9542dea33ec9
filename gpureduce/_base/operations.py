"""The extension's operations: what Python must know of each, as C's table has it."""

from functools import cache
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import NDArray

from gpureduce import _core

MOST_SORTED = 2**31 - 2**16  # labels or groups, so that a position fits an int32


class Spacing(NamedTuple):
    """The rule that makes the edges of equal bins: `gr_spacing`, in csrc/numeric/edges.h."""

    start: float
    step: float
    stop: float
    slack: float
    steps_in_float32: bool
    ends_in_float32: bool


class Memo:
    """A place for what a `Groups` has worked out from its arrays. A copy of it is empty."""

    held: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Memo, ()


class Grouping(NamedTuple):
    """The ``groups=`` of a grouped reduction. C reads the fields by position."""

    size: int
    raises: bool  # a label that is out of range is an error
    edges: NDArray[Any] | Spacing | None = None  # an array is of float64, int64 or uint64
    density: bool = False
    # With offsets, the labels give only their shape.
    offsets: object = None
    indices: object = None
    weighs_entries: bool = False  # weights lie along the indices, if there are any
    memo: Memo | None = None  # for the transpose of the offsets and indices


class Window(NamedTuple):
    """The ``window=`` of a rolling reduction: `gr_window`, in csrc/plan/window.h."""

    length: int
    lead: int  # how far past its own position it ends
    min_count: int


class Operation(NamedTuple):
    """A row of the table in csrc/engine/operations.c. Only its fields say what it does."""

    number: int  # C reads this field by position
    name: str
    statistics: tuple[str, ...]  # what each result is of its elements, such as "mean"
    function: str = ""  # the name that users know
    other_nan_form: int = -1  # the number of the form that treats NaNs the other way, or its own
    cure_for_nothing: str = ""  # the end of a message about an output with no element
    skips_nan: bool = False
    scans: bool = False  # it has a result for each element: that of the elements up to there
    rolls: bool = False  # it has a result for each element: that of the window there
    makes_groups: bool = False  # by labels, or by the bins of values
    has_labelled_axis: bool = False  # y is labels, which lie along the reduced axes
    has_one_axis: bool = False  # it takes no tuple of axes
    has_fixed_axes: bool = False  # it takes no axis at all, and needs certain shapes
    is_weighted_by_y: bool = False  # y is weights, which may have fewer axes than x
    compares_x_with_y: bool = False
    counts: bool = False
    counts_nan: bool = False  # a NaN satisfies the relation that it counts
    finds_positions: bool = False  # it must know where each element stands
    gives_positions: bool = False
    chooses: bool = False  # its result is one of the elements, or lies between two
    needs_elements: bool = False  # there is no result at all if a reduced axis has length 0
    keeps_parts_apart: bool = False  # it reduces real and imaginary parts each on their own
    tests_both_parts: bool = False  # it asks whether a complex number as a whole is zero, or NaN
    conjugates: bool = False  # it conjugates a complex x

    @property
    def is_binned(self) -> bool:
        """Whether its groups are the bins of values, which become the result's only axis."""
        return self.makes_groups and not self.has_labelled_axis

    @property
    def keeps_shape(self) -> bool:
        """Whether it has a result for each element."""
        return self.scans or self.rolls

    @property
    def gives_values(self) -> bool:
        """Counts and positions have no unit and no derivative, even as floats."""
        return not (self.counts or self.gives_positions)

    def nan_form(self, skips_nan: bool) -> "Operation":
        """Return the form that does or does not skip NaNs; itself if there is no other."""
        return self if skips_nan == self.skips_nan else BY_NUMBER[self.other_nan_form]


BY_NUMBER = tuple(Operation(**fields) for fields in _core.OPERATION_TABLE)
OPERATIONS = {operation.name: operation for operation in BY_NUMBER}

StateKind: TypeAlias = tuple[int, int, int]  # an operation's number, and the type codes of x and y


@cache
def operation_for(statistic: str, by_label: bool = False, scans: bool = False) -> Operation:
    """Return the general operation that gives one statistic, and skips nothing."""
    for row in BY_NUMBER:
        is_special = row.skips_nan or row.has_fixed_axes or row.is_binned or row.rolls
        form = row.statistics, row.makes_groups, row.scans
        if not is_special and form == ((statistic,), by_label, scans):
            return row
    raise NotImplementedError(f"no operation gives the {statistic} with {by_label=} and {scans=}")
