"""Sound on the host: reading its files, and the settings of the audio front end."""
