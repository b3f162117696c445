"""Look after a registry's data."""

import typer

commands = typer.Typer()
