"""Repeating a request that starts a job."""


def test_an_idempotency_key_gives_the_same_job_for_the_same_request_only(inproc, samples):
    http, first, second = inproc.http(), samples.model().read_bytes(), samples.model().read_bytes()

    def upload(content):
        return http.post("/models/m/versions", content=content, headers={"Idempotency-Key": "k"})

    assert upload(first).json()["id"] == upload(first).json()["id"]
    assert upload(second).json()["code"] == "idempotency_key_reused"
    assert len(http.get("/jobs").json()["items"]) == 1
    assert len(list(inproc.registry.settings.data_dir.glob("incoming/*"))) == 1
