"""A throwaway certificate authority."""

import ipaddress
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


class Authority:
    def __init__(self, folder, name="ca", identifiers=True):
        self._folder, self._name, self._identifiers = folder, name, identifiers
        self._key = ec.generate_private_key(ec.SECP256R1())
        usage = x509.KeyUsage(True, False, False, False, False, True, True, False, False)
        self.cert, _ = self._write(name, self._key, x509.BasicConstraints(True, None), usage)

    def issue(self, name, address="127.0.0.1"):
        """The paths of a certificate and of its key."""
        names = [x509.DNSName("localhost"), x509.IPAddress(ipaddress.ip_address(address))]
        return self._write(name, ec.generate_private_key(ec.SECP256R1()), x509.SubjectAlternativeName(names))

    def _write(self, name, key, *extensions):
        now = datetime.now(UTC)
        builder = x509.CertificateBuilder(
            x509.Name.from_rfc4514_string(f"CN={self._name}"),
            x509.Name.from_rfc4514_string(f"CN={name}"),
            key.public_key(),
            x509.random_serial_number(),
            now - timedelta(hours=1),
            now + timedelta(days=1),
        )
        identifiers = (
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
        )
        for extension in (*extensions, *identifiers * self._identifiers):
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        pem = serialization.Encoding.PEM
        cert_path, key_path = self._folder / f"{name}.crt", self._folder / f"{name}.key"
        cert_path.write_bytes(builder.sign(self._key, hashes.SHA256()).public_bytes(pem))
        key_format = serialization.PrivateFormat.TraditionalOpenSSL
        key_path.write_bytes(key.private_bytes(pem, key_format, serialization.NoEncryption()))
        return str(cert_path), str(key_path)
