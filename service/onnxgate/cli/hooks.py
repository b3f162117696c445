"""Webhooks and check services."""

import typer

commands = typer.Typer()
