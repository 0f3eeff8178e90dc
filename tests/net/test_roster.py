import subprocess
import sys

import pytest

from coterie.errors import CoterieError
from coterie.net.identity import generate
from coterie.net.roster import Roster, split_address

BANK, SHOP = generate("bank"), generate("shop")
PINS = {"bank": BANK.certificate, "shop": SHOP.certificate}


def test_a_shared_certificate_is_refused_however_it_is_written():
    pins = PINS | {"shop": BANK.certificate.replace(b"\n", b"\r\n")}
    with pytest.raises(CoterieError, match="bank and shop have the same certificate"):
        Roster(pins, "bank", "localhost:7400")


@pytest.mark.parametrize(
    "address",
    [
        "bank",
        ":1",
        "bank:0",
        "bank:65536",
        "https://bank:1",
        "::1:1",
        "[:::]:1",
        "1.2.3:1",
        "a:1\n",
    ],
)
def test_bad_addresses_are_refused(address):
    with pytest.raises(CoterieError, match="HOST:PORT"):
        Roster(PINS, "bank", address)


def test_addresses_split():
    assert split_address("bank.example.com:7400") == ("bank.example.com", 7400)
    assert split_address("[::1]:1") == ("::1", 1)


def test_a_key_must_match_its_partys_certificate():
    roster = Roster(PINS, "bank", "localhost:7400")
    roster.check_key("shop", SHOP.key)
    for key in (BANK.key, b"junk"):
        with pytest.raises(CoterieError, match="does not match"):
            roster.check_key("shop", key)
    with pytest.raises(CoterieError, match="Did you mean 'shop'"):
        roster.check_key("shopp", SHOP.key)


def test_reading_a_roster_or_driving_a_simulation_loads_no_grpc():
    code = "import sys, coterie.net.roster, coterie.app.simulation; sys.exit('grpc' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
