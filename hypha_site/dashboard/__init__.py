"""The operator's pages. They read through entitlement, and change things only through the actions that REST calls."""
