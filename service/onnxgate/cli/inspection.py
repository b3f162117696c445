"""Look inside a model."""

import typer

commands = typer.Typer()
