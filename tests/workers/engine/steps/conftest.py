import pytest

from tests.support.cases import parse
from tests.support.edits import Version


@pytest.fixture
def upload(tmp_path):
    """Make a first version from a ModelProto, a path or ONNX's text syntax."""

    def make(model, feed=None, policy=None, **options):
        model = parse(model, **options) if isinstance(model, str) else model
        return Version.upload(model, tmp_path, feed, policy)

    return make
