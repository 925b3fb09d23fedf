"""One function for each command. They return data, and print nothing."""
