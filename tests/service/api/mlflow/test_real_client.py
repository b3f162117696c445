"""The real, unmodified MLflow client, with only MLFLOW_REGISTRY_URI pointing here."""

from textwrap import dedent

import numpy as np
import pytest

from tests.support.models import FEED, Samples
from tests.support.peers import PeerError
from tests.support.serving import EXPECTED, heavy, publish

# The client reads MLFLOW_REGISTRY_URI once, so every test uses the one shared server.
PRELUDE = """
import mlflow, numpy
client = mlflow.MlflowClient()
"""
NAME = "mlflow-größe"


@pytest.fixture(scope="module")
def mlflow(peer, server, tmp_path_factory):
    tracking = tmp_path_factory.mktemp("tracking")
    environment = {
        "MLFLOW_REGISTRY_URI": server.url,
        "MLFLOW_TRACKING_URI": tracking.as_uri(),
        "MLFLOW_ALLOW_FILE_STORE": "true",
    }
    return lambda code, **values: peer(PRELUDE + dedent(code), environment, **values)


@pytest.fixture(scope="module", autouse=True)
def versions(client, tmp_path_factory):
    """1 at production, 2 at staging with external data, 3 withdrawn, 4 unpublished, 5 failed."""
    samples = Samples(tmp_path_factory.mktemp("mlflow"))
    publish(client, NAME, samples.model(), samples)
    publish(client, NAME, heavy(samples.folder, external="data/weights.bin"), samples, "staging")
    publish(client, NAME, samples.model(), samples, "staging")
    client.withdraw(NAME, 3, "biased", rollback=True)
    assert client.push(NAME, samples.model()).verdict == "passed"
    assert client.push(NAME, samples.model(scale=2)).verdict == "failed"
    client.update_model(NAME, description="Reads signs.", tags={"team": "vision"})
    client.update_version(NAME, 2, description="Heavier.", tags={"data set": "it's 2"})


@pytest.mark.parametrize(
    ("ref", "number"), [("@production", 1), ("/2", 2), ("/latest", 2), ("/Production", 1)]
)
def test_pyfunc_loads_and_predicts(mlflow, ref, number):
    code = """
        model = mlflow.pyfunc.load_model(uri)
        x = numpy.array(feed, "float32")
        spec = model.metadata.signature.inputs.inputs[0]
        result = model.predict({"x": x}), model.predict(x), model.metadata.metadata, repr(spec)
    """
    by_name, bare, metadata, spec = mlflow(code, uri=f"models:/{NAME}{ref}", feed=FEED.tolist())
    np.testing.assert_allclose([by_name["y"], bare["y"]], [EXPECTED] * 2)
    assert metadata["onnxgate_version"] == number
    assert spec == "'x': Tensor('float32', (-1, 3))"


def test_the_onnx_flavor_loads_with_its_external_data(mlflow):
    code = "result = [len(w.raw_data) for w in mlflow.onnx.load_model(uri).graph.initializer]"
    assert mlflow(code, uri=f"models:/{NAME}@staging") == [36, 3 * 2**20]


def test_awkward_names_and_types_reach_pyfunc(mlflow, client, name, samples):
    awkward = 'a: "b"\n- ü'
    file = samples.model(
        signature="(float[N,3] x, float gain) => (float[N,3] y)", body="{ y = Mul(x, gain) }"
    )
    goldens = samples.npz(x=FEED, gain=np.float32(2))
    client.push(name, file, goldens=goldens, rename={"y": awkward}, publish="production")
    code = """
        feed = {"x": numpy.ones((1, 3), "float32"), "gain": numpy.array(2, "float32")}
        result = mlflow.pyfunc.load_model(uri).predict(feed)
    """
    assert mlflow(code, uri=f"models:/{name}@production") == {awkward: [[2, 2, 2]]}


@pytest.mark.parametrize(
    ("number", "cause"), [(3, "was withdrawn"), (4, "never published"), (5, "never published")]
)
def test_what_is_not_published_cannot_be_loaded(mlflow, server, number, cause):
    with pytest.raises(PeerError, match=f"RESOURCE_DOES_NOT_EXIST.*{cause}"):
        mlflow("mlflow.pyfunc.load_model(uri)", uri=f"models:/{NAME}/{number}")
    with server.http() as http:
        root = f"{server.url}/api/2.0/mlflow-artifacts/artifacts"
        assert http.get(f"{root}/{NAME}/{number}/model.onnx").status_code == 404


def test_a_model_and_a_version_are_read(mlflow):
    code = """
        model = client.get_registered_model(name)
        version = client.get_model_version_by_alias(name, "staging")
        result = [
            [model.description, model.tags, model.aliases],
            [version.version, version.description, version.tags, list(version.aliases)],
            {v.current_stage: v.version for v in model.latest_versions},
        ]
    """
    assert mlflow(code, name=NAME) == [
        ["Reads signs.", {"team": "vision"}, {"production": "1", "staging": "2"}],
        ["2", "Heavier.", {"data set": "it's 2"}, ["staging"]],
        {"Production": "1", "Staging": "2"},
    ]


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("", ["2", "1"]),
        (" and version_number < 2", ["1"]),
        (' AND tags.`data set` = "it\'s 2"', ["2"]),
        (" AND tag.`data set` ILIKE 'IT_S%'", ["2"]),
        (" AND tag.`data set` LIKE 'IT%'", []),
        (" AND tag.`data set` LIKE '*'", []),
        (" AND run_id IN ('a', 'b')", []),
    ],
)
def test_versions_are_searched(mlflow, text, found):
    code = "result = [v.version for v in client.search_model_versions(text)]"
    assert mlflow(code, text=f"name = '{NAME}'{text}") == found


def test_searches_are_ordered_and_paged(mlflow):
    code = """
        def page(token):
            return client.search_model_versions(f"name='{name}'", 1, ["version_number ASC"], token)
        first = page(None)
        second = page(first.token)
        models = mlflow.search_registered_models(
            filter_string="name LIKE 'mlflow-gr%' AND tags.team = 'vision'", order_by=["name DESC"]
        )
        result = first[0].version, second[0].version, bool(second.token), [m.name for m in models]
    """
    assert mlflow(code, name=NAME) == ["1", "2", False, [NAME]]


def test_an_alias_is_set_only_through_the_gate(mlflow, client, name, samples):
    client.push(name, samples.model(), goldens=samples.goldens)
    client.push(name, samples.model(scale=2))
    code = "client.set_registered_model_alias(name, 'production', version)"
    mlflow(code, name=name, version=1)
    with pytest.raises(PeerError, match=r"cannot be published.*regression"):
        mlflow(code, name=name, version="2")
    assert client.model(name).aliases == {"production": 1}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("create_registered_model('new')", "does not support MLflow's POST registered-models/cr"),
        ("delete_registered_model_alias(name, 'staging')", "does not support MLflow's DELETE"),
        ("transition_model_version_stage(name, 2, 'Production')", "does not support"),
        ("search_model_versions(\"name = 'a' OR name = 'b'\")", "does not support this filter"),
        ("search_registered_models(\"colour = 'red'\")", "does not support this filter"),
        ("search_registered_models(order_by=['size'])", "Cannot order by `size`"),
        ("get_registered_model('nobody')", "RESOURCE_DOES_NOT_EXIST"),
        ("get_model_version_by_alias(name, 'nightly')", "INVALID_PARAMETER_VALUE: Nothing is pub"),
    ],
)
def test_what_cannot_be_done_says_so(mlflow, call, message):
    with pytest.raises(PeerError, match=message):
        mlflow(f"client.{call}", name=NAME)
