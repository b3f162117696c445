import random

from onnxgate.domain.deltas import Copy, assemble, in_order, new_ranges, spans


def test_any_copies_and_the_bytes_between_them_give_any_range_of_the_file():
    rng = random.Random(0)
    wanted = rng.randbytes(200)
    sources = {shift: bytes(shift) + wanted for shift in (1, 7)}
    for _ in range(300):
        places = [(rng.randrange(170), rng.randint(1, 30), rng.choice([1, 7])) for _ in range(8)]
        copies = in_order(Copy(at, length, shift, at + shift) for at, length, shift in places)
        start, end = sorted(rng.sample(range(201), 2))

        pieces = list(spans(copies, start, end))

        new = [wanted[at : at + length] for at, length in new_ranges(pieces)]
        copied = [sources[p.source][p.offset : p.offset + p.length] for p in pieces if p.source]
        assert b"".join(assemble(pieces, [b"".join(new)], copied)) == wanted[start:end]
        covered = {at + step for at, length, _ in places for step in range(length)}
        assert sum(map(len, new)) == len(set(range(start, end)) - covered)
