"""The `rowcast` command. Commands import their work when they run, so that help is quick."""

from .group import main as main
