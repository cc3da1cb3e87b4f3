"""Checking an export with no database."""

import gzip
import hashlib
import json
from base64 import b64decode

import pytest
import rfc8785
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from django.core.management import CommandError

from runs.evidence import seals
from tests.audit.helpers import body, foldline, members, notes, rechained, zipped
from tests.support.api import refusal


@pytest.fixture
def files(runtime, viewer):
    runtime.append("r", *notes(5))
    return members(body(viewer.get("runs/r/evidence.zip")))


@pytest.fixture
def public_key(viewer, tmp_path):
    (tmp_path / "key.pem").write_bytes(body(viewer.get("public-key.pem")))
    return tmp_path / "key.pem"


def test_intact_evidence_passes_and_says_who_signed(files, public_key, tmp_path):
    path = zipped(tmp_path / "e.zip", files)

    assert "Intact: 5 records, 1 run" in foldline("verify", path)
    assert "signer is unconfirmed" in foldline("verify", path)
    assert "signed by the key that you gave" in foldline("verify", path, "--public-key", public_key)
    assert foldline("verify", "--print-public-key") == public_key.read_text()


def test_a_seal_can_be_checked_with_standard_tools(files, public_key, runtime):
    seal = json.loads(files["seal.json"])
    signature = b64decode(seal.pop("signature"))

    serialization.load_pem_public_key(public_key.read_bytes()).verify(signature, rfc8785.dumps(seal))

    assert seal["files"] == {name: hashlib.sha256(files[name]).hexdigest() for name in ("audit.csv", "log.jsonl")}
    assert seal["heads"] == [{"run": "r", "last_seq": 5, "head": runtime.records("r")[-1]["hash"]}]


def by_line(change):
    return lambda content: b"".join(change(content.splitlines(keepends=True)))


def replacing(old, new):
    return lambda content: content.replace(old, new)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("log.jsonl", replacing(b"note 3", b"note 9"), "Run r, seq 3: "),
        ("log.jsonl", replacing(b"note 5", b"note 9"), "Run r, seq 5: "),
        ("log.jsonl", replacing(b'"note 2"', b"\xff"), "Run r, seq 2: "),
        ("log.jsonl", by_line(lambda lines: lines[:1] + lines[2:]), "Run r, seq 2: "),
        ("log.jsonl", by_line(lambda lines: lines[:3]), "Run r, seq 4: .* cut short"),
        ("log.jsonl", by_line(lambda lines: lines + lines[-1:]), "goes on after the 5 records"),
        ("log.jsonl", lambda log: rechained(log.replace(b"note 2", b"note 9")), "Run r, seq 2: "),
        ("log.jsonl", bytes.rstrip, "log.jsonl is not the file that was sealed"),
        ("audit.csv", replacing(b"note 4", b"note 9"), "Run r, seq 4: its row in audit.csv"),
        ("audit.csv", by_line(lambda lines: lines[:2] + lines[3:]), "Run r, seq 2: its row in audit.csv"),
        ("audit.csv", replacing(b"outcome", b"result"), "audit.csv is not the file that was sealed"),
        ("seal.json", replacing(b'"last_seq": 5', b'"last_seq": 4'), "signature is wrong"),
        ("seal.json", lambda seal: seal[:50], "seal cannot be read"),
        ("notes.txt", lambda nothing: b"all is well", "and nothing else"),
    ],
)
def test_tampering_is_named(files, tmp_path, name, change, message):
    path = zipped(tmp_path / "e.zip", files | {name: change(files.get(name))})

    with pytest.raises(CommandError, match=message):
        foldline("verify", path)


def test_a_damaged_zip_is_refused(files, tmp_path):
    path = zipped(tmp_path / "e.zip", files)
    path.write_bytes(path.read_bytes()[:-200])

    with pytest.raises(CommandError, match="damaged or cut short"):
        foldline("verify", path)


def test_only_a_pinned_key_tells_a_forged_seal(files, public_key, tmp_path):
    forged = seals.sign(seals.read(files["seal.json"]), Ed25519PrivateKey.generate())
    path = zipped(tmp_path / "e.zip", files | {"seal.json": forged})

    assert "unconfirmed" in foldline("verify", path)
    with pytest.raises(CommandError, match=r"is signed by the key .*, not by"):
        foldline("verify", path, "--public-key", public_key)


def test_a_key_of_ones_own_signs(runtime, viewer, settings, tmp_path):
    key, settings.FOLDLINE_SIGNING_KEY = Ed25519PrivateKey.generate(), str(tmp_path / "own.pem")
    runtime.append("r", *notes(1))
    assert refusal(viewer.get("evidence.zip")) == (503, "bad_signing_key")

    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    (tmp_path / "own.pem").write_bytes(key.private_bytes(*form))

    assert seals.read(members(body(viewer.get("evidence.zip")))["seal.json"]).signer == key.public_key()


def test_a_plain_log_is_checked_as_far_as_it_can_be(files, public_key, tmp_path):
    log, path = files["log.jsonl"], tmp_path / "log.jsonl"
    earlier = zipped(tmp_path / "e.zip", files)

    def verify(content, *options):
        path.write_bytes(content)
        return foldline("verify", path, *options)

    assert "There is no seal" in verify(log)
    assert "5 records" in verify(gzip.compress(log))
    assert "agrees with the earlier seal" in verify(log, "--seal", earlier)
    for content, options, message in [
        (log.replace(b"note 3", b"note 9"), [], "Run r, seq 3: .*line 4"),
        (log.partition(b"\n")[2], [], "Run r, seq 1: the record is missing"),
        (log.replace(b"\n", b"\r\n"), [], "CRLF"),
        (files["audit.csv"], [], "This is an audit CSV.*evidence.zip"),
        (gzip.compress(files["audit.csv"].replace(b",", b";")), [], "This is an audit CSV"),
        (b"name,amount\r\nDana,1\r\n", [], "not a record"),
        (b"", [], "no records"),
        (log, ["--public-key", public_key], "has no seal"),
        (log.partition(b"\n")[0], ["--seal", earlier], "Run r, seq 2: the run was cut short"),
        (rechained(log.replace(b"note 1", b"note 9")), ["--seal", earlier], "rewritten"),
    ]:
        with pytest.raises(CommandError, match=message):
            verify(content, *options)


def test_a_projects_evidence_holds_every_run_and_its_own_log(runtime, viewer, tmp_path):
    runtime.append("r", *notes(2))
    runtime.append("s", {"type": "x", "actor": "\0", "data": {"long": "返" * 40_000}})

    foldline("export", "--output", tmp_path / "first.zip")
    runtime.append("r", *notes(1))
    foldline("export", "--output", tmp_path / "later.zip")

    heads = json.loads(members((tmp_path / "later.zip").read_bytes())["seal.json"])["heads"]
    assert [head["run"] for head in heads] == ["~project", "r", "s"]
    assert "agrees" in foldline("verify", tmp_path / "later.zip", "--seal", tmp_path / "first.zip")
    with pytest.raises(CommandError, match="cut short"):
        foldline("verify", tmp_path / "first.zip", "--seal", tmp_path / "later.zip")
