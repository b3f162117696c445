"""Exports to other formats."""

from apiflask import APIBlueprint

blueprint = APIBlueprint("exports", __name__)
