"""Tombstones are keyed on the secret key. Under another they bar nothing, and deleted values come back in."""

from django.db import connection, transaction

from access import audit
from access.principals import DEFAULT_TENANT, Principal
from hypha_site import storage
from hypha_site.home import StartError
from hypha_site.models import SecretKeyFingerprint
from memory.models import Tombstone


def guard_tombstones(*, void: bool) -> None:
    """Before `hypha migrate` records this process's key as the installation's."""
    tables = {SecretKeyFingerprint._meta.db_table, Tombstone._meta.db_table}
    if not tables <= set(connection.introspection.table_names()) or not (count := Tombstone.objects.count()):
        return
    try:
        storage.refuse_other_secret_key(connection)
    except StartError:
        if not void:
            raise StartError(
                f"This database's tombstones ({count:,}) were made under another secret key, and under this one "
                "deleted memories could be written again: set HYPHA_SECRET_KEY to the earlier key or, if that is "
                "lost or leaked, run `hypha migrate --void-tombstones`."
            ) from None
        with transaction.atomic():
            Tombstone.objects.all().delete()
            audit.record(Principal.system(DEFAULT_TENANT), audit.Deed.TOMBSTONES_VOIDED, count=count)
