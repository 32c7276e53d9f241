"""Many rows in one statement. The ORM's bulk methods spend more time building SQL than PostgreSQL does running it."""

from collections.abc import Iterable, Sequence
from typing import Any

from django.db import connection, models

from hypha_core.jsontext import dumps
from hypha_infra import database


def copy(model: type[models.Model], columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    statement = f"COPY {model._meta.db_table} ({', '.join(columns)}) FROM STDIN"
    with connection.cursor() as cursor, connection.wrap_database_errors, cursor.cursor.copy(statement) as stream:
        for row in rows:
            stream.write_row(row)


def insert(instances: Sequence[models.Model]) -> None:
    if instances:
        model = type(instances[0])
        fields = [field for field in model._meta.concrete_fields if not field.auto_created]
        plan = [(field.attname, isinstance(field, models.JSONField)) for field in fields]
        rows = ([dumps(row[name]) if is_json else row[name] for name, is_json in plan] for row in map(vars, instances))
        copy(model, [name for name, _ in plan], rows)


def update(instances: Sequence[models.Model], columns: Sequence[str]) -> None:
    if instances:
        table = instances[0]._meta.db_table
        rows = [{name: _plain(getattr(instance, name)) for name in ("id", *columns)} for instance in instances]
        database.rows(
            f"""UPDATE {table} t SET {", ".join(f"{name} = new.{name}" for name in columns)}
                  FROM json_populate_recordset(NULL::{table}, %s::json) new
                 WHERE t.id = new.id AND t.id = ANY(%s)""",
            [dumps(rows), [instance.pk for instance in instances]],
        )


def _plain(value: object) -> object:
    return f"\\x{value.hex()}" if isinstance(value, bytes) else value
