"""How server processes log."""

import logging

from onnxgate.settings import Settings


def configure_logging(settings: Settings) -> None:
    logging.basicConfig(
        level=logging.WARNING, format="%(asctime)s %(levelname)s %(name)s: %(message)s"
    )
    for ours in ("onnxgate", "onnxgate_workers"):
        logging.getLogger(ours).setLevel(settings.log_level.upper())
