import pytest
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder

from hypha_site import storage
from hypha_site.home import StartError


def test_a_database_that_a_newer_release_migrated_is_refused(db):
    storage.refuse_newer(connection)
    MigrationRecorder(connection).record_applied("access", "0999_from_the_future")
    with pytest.raises(StartError, match=r"newer release .* \(access.0999_from_the_future\)"):
        storage.refuse_newer(connection)


def test_the_rows_of_an_app_that_is_gone_do_not_make_a_database_newer(db):
    MigrationRecorder(connection).record_applied("retired", "0001_initial")
    assert storage.refuse_newer(connection) is None
