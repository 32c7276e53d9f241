"""`hypha up`: a whole installation as the children of one process. Nothing here loads Django's apps."""


class StartError(Exception):
    """Why the installation cannot start, as one sentence for the person who started it."""
