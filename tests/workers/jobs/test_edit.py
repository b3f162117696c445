"""The job `edit`, through the API."""

from tests.support.cases import X, parse

CACHE = """(float[N,3] past_0, float[N,3] past_1) => (float[N,3] y) { y = Sub(past_0, past_1) }"""


def test_a_version_records_the_names_that_a_pattern_changed(inproc, samples):
    client, model = inproc.client(), samples.save(parse(CACHE))
    goldens = samples.npz(key_0=X, key_1=-X)  # in the names that the push will give

    job = client.push("m", model, goldens=goldens, rename={"past_*": "key_*"})

    assert (job.version, job.verdict) == (2, "passed")
    names = {"past_0": "key_0", "past_1": "key_1"}
    assert client.version("m", 2).steps == [{"op": "rename", "names": names}]
    assert client.edit("m", 1, rename={"past_*": "key_*"}).version == 2
