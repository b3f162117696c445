"""`onnxgate serve`: a whole registry on one machine."""

import os

from onnxgate.domain.access import is_loopback
from onnxgate.server.sockets import bind, listen, url_of
from onnxgate.server.supervisor import WORKER, Child, Supervisor
from onnxgate.settings import PREFIX, Settings


def serve(settings: Settings, host: str, port: int, workers: int, processes: int) -> None:
    if not is_loopback(host):
        _prepare(settings, host)  # such an address is not even bound without tokens
    bound = bind(host, port)
    if is_loopback(host) and settings.public_url is None:
        os.environ[f"{PREFIX}PUBLIC_URL"] = url_of(bound)
    # The API loads while we migrate. It serves only once it can read from this pipe.
    go_ahead, give_go_ahead = os.pipe()
    descriptors = [bound.fileno(), go_ahead]
    arguments = map(str, [*descriptors, os.getpid(), processes])
    api = Child("API", ["onnxgate.server.http", *arguments], descriptors)

    with Supervisor(settings) as supervisor:
        supervisor.start(api)
        _prepare(settings, host)
        listen(bound)
        os.write(give_go_ahead, b"!")
        supervisor.run([WORKER] * workers)


def _prepare(settings: Settings, host: str) -> None:
    from onnxgate.server.launch import opened, require_safe_to_open  # the slow imports

    with opened(settings, migrate=True) as registry:
        require_safe_to_open(registry, host)
