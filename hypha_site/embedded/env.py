"""`hypha env`."""

import argparse

from hypha_site import home


def main(arguments: list[str]) -> None:
    description = "Print this installation's DATABASE_URL and REDIS_URL. Both hold passwords."
    argparse.ArgumentParser(prog="hypha env", description=description).parse_args(arguments)
    print(f"DATABASE_URL={home.database_url()}\nREDIS_URL={home.redis_url()}")
