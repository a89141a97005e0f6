"""The error that users are meant to read."""

INSTALLING_PREPARE = 'Install the prepare extra, in the clone: pip install -e ".[prepare]"'


class NerfError(Exception):
    """A problem the user can fix. The message gives the file, the cause and the next step."""
