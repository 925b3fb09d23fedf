"""Board profiles, one folder each. Installed as the `rowcast_boards` package."""
