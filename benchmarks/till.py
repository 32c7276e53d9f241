"""The tools that every contender calls: instant, with a result of 1 KB that does not compress."""

import base64
import os


def lookup(n):
    return base64.b64encode(os.urandom(768)).decode()


record = lookup
