"""`python -m nearkin`."""

from nearkin.cli.app import run

run()
