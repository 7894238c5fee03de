"""The parts of the commands that need torch. A command imports them only once it runs."""
