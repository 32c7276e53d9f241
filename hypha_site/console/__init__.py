"""The commands that talk to a running server, here or elsewhere, through `hypha_client`. None loads Django."""
