"""Take published versions into service."""

import typer

commands = typer.Typer()
