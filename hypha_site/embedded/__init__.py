"""`hypha up`: a whole installation as the children of one process. Nothing here loads Django's apps."""
