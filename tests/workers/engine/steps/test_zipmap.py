import json

import pytest

from tests.support.real_models import REAL_MODELS


@pytest.mark.slow
def test_a_classifiers_maps_become_a_tensor_whose_classes_are_kept(upload):
    iris = REAL_MODELS["iris"]
    parent = upload(iris.path(), iris.feed())
    child = parent.edit({"op": "remove_zipmap"})
    (scores,) = parent.run(**iris.feed())[1]
    classes = json.loads(child.proto.metadata_props[0].value)
    assert dict(zip(classes, child.run(**iris.feed())[1][0], strict=True)) == scores
    assert child.interface["output_probability"] == "float32[?, 3]"
    assert child.is_proven
    assert (
        "no expected values for output `output_probability`" in child.checks["regression"].message
    )
