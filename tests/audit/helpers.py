import csv
import hashlib
import io
import re
import zipfile

from django.core.management import call_command
from django.db import connection

from runs.models import StoredRecord
from tests.support.console import TWO_ABOVE_500


def body(response):
    assert response.status_code == 200, response.content[:500]
    return b"".join(response.streaming_content) if getattr(response, "streaming", False) else response.content


def rows_in(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline=""), strict=True))


def rows(api, route="audit.csv", **query):
    return rows_in(body(api.get(route, **query)))


def notes(count):
    return [{"type": "message", "data": {"role": "user", "content": f"note {n}"}} for n in range(1, count + 1)]


def foldline(*arguments):
    """Run a command in this process, and give what it printed."""
    output = io.StringIO()
    call_command(*map(str, arguments), stdout=output, stderr=output)
    return output.getvalue()


def set_policy(folder):
    (folder / "policy.toml").write_text(TWO_ABOVE_500)
    foldline("policy", "set", folder / "policy.toml")


def members(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(path, files):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def sql(statement, *parameters):
    with connection.cursor() as cursor:
        cursor.execute(statement, parameters)
        return cursor.fetchall() if cursor.description else None


def rechained(log):
    """One run's lines with every `prev` made right again, as a careful forger would."""
    lines, prev = [], "0" * 64
    for line in log.splitlines():
        lines.append(re.sub(rb'"prev":"\w+"', f'"prev":"{prev}"'.encode(), line))
        prev = hashlib.sha256(lines[-1]).hexdigest()
    return b"\n".join(lines) + b"\n"


def overwrite(run, seq, line):
    """What someone with access to the database can do, since only updates are refused."""
    StoredRecord.objects.filter(run=run, seq=seq).delete()
    StoredRecord.objects.create(run=run, seq=seq, line=line)
