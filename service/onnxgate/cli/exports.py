"""Export a version to another format."""

import typer

commands = typer.Typer()
