"""Bundles that serving systems can load as they are."""

from apiflask import APIBlueprint

blueprint = APIBlueprint("bundles", __name__)
