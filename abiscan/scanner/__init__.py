"""The stages that take an environment to an outcome for each native file."""
