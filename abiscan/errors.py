"""The one exception that leaves abiscan."""


class ScanError(Exception):
    """The input could not be scanned. The message names the cause and is fit to show to a user."""
