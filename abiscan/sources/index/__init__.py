"""Releases from package indexes, through uv: for a target's Python and platform, and with the user's own settings."""
