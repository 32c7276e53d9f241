#!/usr/bin/env python
"""`python manage.py X` is `hypha X`."""

from hypha_site.cli import main

if __name__ == "__main__":
    main()
