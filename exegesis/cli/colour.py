"""Colour follows the terminal and NO_COLOR."""

import os

import click


def echo(text: str) -> None:
    """Print styled text. click drops the styles where stdout is no terminal."""
    click.echo(text, color=False if os.environ.get("NO_COLOR") else None)
