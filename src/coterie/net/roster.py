"""Who takes part in a job, and where they meet."""

import re
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address

from coterie.errors import CoterieError, suggestion
from coterie.net.identity import check_spelling, checked_certificate, fingerprint, is_key_of

_ADDRESS = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+)):(\d{1,5})", re.ASCII | re.IGNORECASE)


@dataclass(frozen=True)
class Roster:
    certificates: dict[str, bytes]  # PEM, by party
    listener: str
    address: str  # where the others reach the listener

    def __post_init__(self) -> None:
        self.check_name(self.listener)
        split_address(self.address)
        owners: dict[str, str] = {}
        for name, certificate in self.certificates.items():
            check_spelling(name)
            pinned = fingerprint(checked_certificate(certificate, f"The certificate of {name}"))
            if (other := owners.setdefault(pinned, name)) != name:
                raise CoterieError(
                    f"{other} and {name} have the same certificate. "
                    "Each party makes its own with `coterie keygen NAME`."
                )

    @property
    def fingerprints(self) -> dict[str, str]:
        return {name: fingerprint(pem) for name, pem in sorted(self.certificates.items())}

    def check_key(self, name: str, key: bytes) -> None:
        self.check_name(name)
        if not is_key_of(self.certificates[name], key):
            raise CoterieError(
                f"The key does not match the certificate that the job pins for {name}. "
                f"Use the {name}.key that was made together with that certificate."
            )

    def check_name(self, name: str) -> None:
        if name not in self.certificates:
            raise CoterieError(f"There is no party {name!r}. {suggestion(name, self.certificates)}")


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def split_address(address: str, lowest_port: int = 1) -> tuple[str, int]:
    """(host, port), with an IPv6 host out of its brackets."""
    try:
        if (match := _ADDRESS.fullmatch(address)) and lowest_port <= int(match[3]) < 1 << 16:
            if match[1]:
                IPv6Address(match[1])
            elif match[2].replace(".", "").isdigit():
                IPv4Address(match[2])
            return match[1] or match[2], int(match[3])
    except ValueError:
        pass
    raise CoterieError(
        f"{address!r} is not an address. Write HOST:PORT, such as bank.example.com:7400, "
        "192.0.2.1:7400 or [2001:db8::1]:7400."
    )
