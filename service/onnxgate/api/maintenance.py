"""Deleting versions."""

from apiflask import APIBlueprint

blueprint = APIBlueprint("maintenance", __name__)
