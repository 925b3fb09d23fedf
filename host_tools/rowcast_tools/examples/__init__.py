"""Programs that use the host API. Run one with `python -m rowcast_tools.examples.NAME`."""
