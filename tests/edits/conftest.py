import pytest

from tests.edits.workbench import Version
from tests.support.cases import parse


@pytest.fixture
def upload(tmp_path):
    """Make a first version from a ModelProto, a path or ONNX's text syntax."""

    def make(model, feed=None, policy=None, **options):
        model = parse(model, **options) if isinstance(model, str) else model
        return Version.upload(model, tmp_path, feed, policy)

    return make
