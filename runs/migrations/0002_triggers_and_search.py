"""What Django's models cannot say: records are never updated, and each database has its own full-text index.

SQLite drops a table's triggers when a migration remakes the table, so such a migration must create them again.
"""

from typing import Any

from django.db import migrations

STATEMENTS = {
    "sqlite": [
        """CREATE TRIGGER records_are_final BEFORE UPDATE ON runs_record
           BEGIN SELECT RAISE(ABORT, 'records are never updated'); END""",
        """CREATE VIRTUAL TABLE runs_search USING fts5(
           words, content=runs_searchblock, content_rowid=id, tokenize=ascii, detail=none, columnsize=0)""",
        """CREATE TRIGGER search_add AFTER INSERT ON runs_searchblock
           BEGIN INSERT INTO runs_search(rowid, words) VALUES (new.id, new.words); END""",
        """CREATE TRIGGER search_remove AFTER DELETE ON runs_searchblock
           BEGIN INSERT INTO runs_search(runs_search, rowid, words) VALUES ('delete', old.id, old.words); END""",
    ],
    "postgresql": [
        """CREATE FUNCTION refuse_update() RETURNS trigger LANGUAGE plpgsql AS $$
           BEGIN RAISE integrity_constraint_violation USING MESSAGE = 'records are never updated'; END $$""",
        "CREATE TRIGGER records_are_final BEFORE UPDATE ON runs_record FOR EACH ROW EXECUTE FUNCTION refuse_update()",
        "CREATE INDEX search_words ON runs_searchblock USING gin (array_to_tsvector(string_to_array(words, ' ')))",
    ],
}


def create(apps: Any, schema_editor: Any) -> None:
    for statement in STATEMENTS[schema_editor.connection.vendor]:
        schema_editor.execute(statement)


class Migration(migrations.Migration):
    dependencies = [("runs", "0001_initial")]
    operations = [migrations.RunPython(create)]
