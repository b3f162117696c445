"""Several people who work on the model `m`, and short ways to read what happened to it."""

from tests.support.models import FEED

APPROVALS = {"approvals": {"production": 1}}
SWAP = {"p": "q", "q": "p"}


class Team:
    def __init__(self, inproc, samples):
        self.pipeline = inproc.client("pipeline", "writer")
        self.reviewer = inproc.client("reviewer", "approver")
        self.second = inproc.client("second", "approver")
        self.admin = inproc.client("operator", "admin")
        self.samples = samples

    def push(self, file=None, by=None, **options):
        file, client = file or self.samples.model(), by or self.pipeline
        return client.push("m", file, goldens=self.samples.goldens, **options)

    def release(self, count=1, alias="production"):
        for _ in range(count):
            assert self.push(publish=alias).publication.state == "published"

    def aliases(self):
        return self.admin.model("m").aliases

    def outcome(self, job):
        """A job's publication as it stands now."""
        publication = self.admin.job(job.id).publication
        return publication.state, [reason.code for reason in publication.reasons]

    def two_outputs(self):
        """Its outputs have one type and shape, so that only their values tell them apart."""
        signature = f"(float[N,{FEED.shape[1]}] x) => (float[N,3] p, float[N,3] q)"
        return self.samples.model(1, signature, "{ p = MatMul(x, weight) q = Neg(p) }")


def stamp(build):
    return [{"op": "set_metadata", "metadata": {"build": str(build)}}]


def warnings(view):
    return [warning.code for warning in view.warnings]
