"""Access to the external programs that tests run."""

import os
import shutil
import subprocess

import pytest


def require_program(program):
    """Return the path of `program`. If it is not installed, skip the test, or fail it in CI."""
    if not (path := shutil.which(program, path=os.environ.get("PATH", "") + os.pathsep + "/usr/sbin")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
    return path


def create_self_signed_certificate(directory):
    """Write a self-signed certificate for 127.0.0.1 to `directory`, and return (certificate path, key path)."""
    cert, key = directory / "ca.pem", directory / "key.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    files = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", cert]
    subprocess.run([require_program("openssl"), *request.split(), *files], check=True, capture_output=True)
    return cert, key
