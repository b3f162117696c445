"""Probes at other sizes of each dynamic dimension."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from onnxgate_workers.engine.goldens.dimensions import Shapes
from onnxgate_workers.engine.probes.probe import Family, Probe, Reach
from onnxgate_workers.engine.probes.samples import Samples, Variable

#: Convolutional networks often take only such multiples, and do not say so.
_MULTIPLES = (1, 8, 32)
#: A scale such as 0.8 or 1/3 that was rounded changes a size only at its multiples.
_ROUND_SIZE = 30
_GROWTH = 8
_LARGE_BATCH, _LARGE_LENGTH, _MAX_LENGTH = 17, 300, 2048
_MAX_BATCH, _MAX_NEW_LIMITS = 256, 2
_MAX_VALUES, _MAX_BATCH_VALUES = 2**20, 2**16


@dataclass(frozen=True)
class LengthLimits:
    control: Collection[int] = ()
    """The rows of its tables of positions."""
    candidate: Collection[int] = ()
    new: Sequence[int] = ()
    """The integers at which only the candidate cuts or compares, the largest first."""

    def around_new(self, largest: int) -> Iterator[list[int]]:
        """A cut shows best well past its limit, if the control runs there."""
        for limit in [each for each in self.new if 3 < each <= largest][:_MAX_NEW_LIMITS]:
            yield from ([limit * 3 // 2, limit + 1], [limit])

    def is_beyond_candidate(self, size: int) -> bool:
        lost = set(self.control) - set(self.candidate)
        new = set(self.candidate) - set(self.control)
        return bool(lost) and any(rows < size for rows in new)


def size_probes(
    samples: Samples, variable: Variable, limits: LengthLimits, switches: Iterable[int]
) -> Family:
    """`switches` are the sizes at which an If takes another branch."""
    size, is_batch = variable.size, variable == samples.batch
    seen = max(_sizes_in(samples, variable))
    if is_batch:
        wanted = [[3], [1], [2], [seen + 1], [large_batch(samples, size)]]
    else:
        above = (size // _ROUND_SIZE + 1) * _ROUND_SIZE
        wanted = [[size + 1], [size // 2], _large_lengths(samples, variable, limits, seen)]
        wanted += [[1], [above], [2], [3], [2 * seen + 1]]
    wanted += limits.around_new(_MAX_BATCH if is_batch else _MAX_LENGTH)
    for sizes in (*wanted, *([each] for each in switches)):
        multiples = (1,) if is_batch else _MULTIPLES
        rounded = dict.fromkeys(-(-each // m) * m for each in sizes for m in multiples)
        yield (
            probe
            for each in rounded
            for probe in at_size(samples, variable, each, limits.is_beyond_candidate(each))
        )
    if not is_batch and size > 1 and samples.linked(variable) != set(variable.axes):
        # Two lengths that are equal in the sample need not be, as in a decoder.
        yield [_probe(samples, variable, size + 1, samples.shapes(variable.axes, 1))]


def at_size(
    samples: Samples, variable: Variable, size: int, beyond_table: bool = False
) -> Iterator[Probe]:
    """The ways to give a dimension one size, without those that are huge."""
    limit = max(_MAX_VALUES, 4 * samples.count())
    for shapes in samples.shape_choices(variable, size):
        if size > 0 and samples.count(shapes) <= limit:
            yield _probe(samples, variable, size, shapes, beyond_table)


def _probe(
    samples: Samples, variable: Variable, size: int, shapes: Shapes, beyond_table: bool = False
) -> Probe:
    reach: Reach = "near"
    if variable != samples.batch:
        reach = "beyond_table" if beyond_table else "short" if size < variable.size // 2 else reach
    how = f"{samples.source} with `{variable.name}` at {size}"
    return Probe(how, samples.resized(shapes), reach, {variable.name: size})


def _sizes_in(samples: Samples, variable: Variable) -> Iterator[int]:
    axis = variable.axes[0]
    for case in samples.cases:
        yield from getattr(case.inputs[axis.input], "shape", ())[axis.position : axis.position + 1]


def large_batch(samples: Samples, size: int) -> int:
    fitting = _MAX_BATCH_VALUES * size // max(samples.count(), 1)
    return max(min(fitting, _LARGE_BATCH), 5)


def _large_lengths(
    samples: Samples, variable: Variable, limits: LengthLimits, seen: int
) -> list[int]:
    """The longest first: a table's rows, less those that an offset or a cache takes."""
    taken = sum(other.size for other in samples.lengths if other != variable)
    tables = sorted({min(rows, _MAX_LENGTH) for rows in limits.control}, reverse=True)[:3]
    sizes = {rows - less for rows in tables for less in (0, 2, taken)}
    sizes |= {max(_GROWTH * seen, _LARGE_LENGTH), _GROWTH * seen, 4 * seen}
    return sorted((each for each in sizes if each > variable.size), reverse=True)
