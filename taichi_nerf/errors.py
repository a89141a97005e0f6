"""The error that users are meant to read."""


class NerfError(Exception):
    """A problem the user can fix. The message gives the file, the cause and the next step."""
