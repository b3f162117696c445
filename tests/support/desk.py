"""The name by which the compatibility tests, which stay as released, import this class."""

from tests.support.in_process import InProcessRegistry

Desk = InProcessRegistry
