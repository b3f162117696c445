"""A golden pack that several checks read. Only a run needs the inputs, which are most of it."""

import zipfile
from collections.abc import Iterator

from onnxgate_workers.engine.content import Content
from onnxgate_workers.engine.goldens.pack import GoldenCase, cases_in

_MAX_BYTES_IN_MEMORY = 16 * 2**20


class CachedPack:
    def __init__(self, content: Content) -> None:
        self._zip = zipfile.ZipFile(content.open())  # which keeps no file open
        self._expectations: list[GoldenCase] | None = None

    def cases(self) -> Iterator[GoldenCase]:
        held: list[GoldenCase] = []
        room = _MAX_BYTES_IN_MEMORY
        for case in cases_in(self._zip):
            yield case
            if room >= 0:
                held.append(case.for_judging())
                room -= held[-1].memory_bytes
        self._expectations = held if room >= 0 else None

    def expectations(self) -> Iterator[GoldenCase]:
        """The cases as judging needs them: from memory, if they were all read once and fit."""
        if self._expectations is None:
            return map(GoldenCase.for_judging, self.cases())
        return iter(self._expectations)
