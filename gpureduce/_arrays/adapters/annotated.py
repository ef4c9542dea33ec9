"""An array whose indexes, unit or mask a call has replaced."""

from gpureduce._arrays.adapter import MASKED, SCATTERED, WRAPPED, Adapter, Annotated
from gpureduce._arrays.frames import Frame


def export(given: Annotated, _name: str, _stream: int) -> object:
    if given.missing is not None:
        return MASKED, given.array, given.missing
    return SCATTERED if isinstance(given.array, Frame) else WRAPPED, given.array


ADAPTER = Adapter(
    export,
    indexes=lambda given: given.indexes,
    is_annotated=lambda given: given.unit is not None,
    unit=lambda given, _name: given.unit,
)
