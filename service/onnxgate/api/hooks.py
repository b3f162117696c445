"""Webhooks and check services."""

from apiflask import APIBlueprint

blueprint = APIBlueprint("hooks", __name__)
