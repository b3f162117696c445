import itertools

import onnx
import pytest

from tests.support.cases import parse


@pytest.fixture
def saved(tmp_path):
    """Write a model, or a graph in ONNX's text syntax, to a new file."""
    numbers = itertools.count()

    def save(model, **options):
        path = tmp_path / f"model_{next(numbers)}.onnx"
        onnx.save(parse(model, **options) if isinstance(model, str) else model, path)
        return path

    return save
