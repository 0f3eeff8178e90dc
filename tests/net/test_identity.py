import os
from datetime import timedelta

import pytest

from coterie.errors import CoterieError
from coterie.net import identity
from coterie.net.identity import fingerprint, generate, read_certificate, read_key, write_identity


def test_an_identity_reads_back_and_its_key_is_private(tmp_path):
    made = write_identity("bank", tmp_path)
    assert read_certificate(tmp_path / "bank.pem") == made.certificate
    assert read_key(tmp_path / "bank.key") == made.key
    assert "PRIVATE" not in repr(made)
    if os.name == "posix":
        assert (tmp_path / "bank.key").stat().st_mode & 0o777 == 0o600


def test_a_key_is_never_overwritten(tmp_path):
    made = write_identity("bank", tmp_path)
    with pytest.raises(CoterieError, match="already exists"):
        write_identity("bank", tmp_path)
    assert (tmp_path / "bank.key").read_bytes() == made.key
    assert (tmp_path / "bank.pem").read_bytes() == made.certificate


@pytest.mark.parametrize("name", ["", "a/b", "a\n", "x" * 65])
def test_bad_names_write_nothing(tmp_path, name):
    with pytest.raises(CoterieError, match="cannot name a party"):
        write_identity(name, tmp_path)
    assert not list(tmp_path.iterdir())


def test_fingerprints_ignore_line_endings_but_not_keys():
    certificate = generate("bank").certificate
    assert fingerprint(certificate) == fingerprint(certificate.replace(b"\n", b"\r\n"))
    assert fingerprint(certificate) != fingerprint(generate("bank").certificate)


@pytest.mark.parametrize(
    ("read", "file", "message"),
    [
        (read_certificate, "absent", "Cannot read the certificate"),
        (read_certificate, "text", "not a single PEM certificate"),
        (read_certificate, "bundle", "not a single PEM certificate"),
        (read_certificate, "bank.key", "holds a private key"),
        (read_key, "absent", "Cannot read the key"),
        (read_key, "text", "not an unencrypted PEM private key"),
        (read_key, "bank.pem", "holds a certificate"),
    ],
)
def test_the_wrong_file_is_explained(tmp_path, read, file, message):
    made = write_identity("bank", tmp_path)
    (tmp_path / "text").write_text("hello")
    (tmp_path / "bundle").write_bytes(made.certificate + generate("other").certificate)
    with pytest.raises(CoterieError, match=message):
        read(tmp_path / file)


@pytest.mark.parametrize(
    ("setting", "value", "message"),
    [("LIFETIME", -timedelta(hours=1), "expired on"), ("HOST", "x.test", "not a Coterie")],
)
def test_unfit_certificates_are_refused(tmp_path, monkeypatch, setting, value, message):
    with monkeypatch.context() as patch:
        patch.setattr(identity, setting, value)
        write_identity("bank", tmp_path)
    with pytest.raises(CoterieError, match=message):
        read_certificate(tmp_path / "bank.pem")
