"""A version's structure, and the differences between two."""

from apiflask import APIBlueprint

blueprint = APIBlueprint("inspection", __name__)
