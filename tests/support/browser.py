"""Headless Chromium, on a file."""

import os
import shutil
import subprocess
import tempfile

import pytest


def render(path):
    """The document, once its scripts have run."""
    if not shutil.which("chromium"):
        pytest.skip("needs chromium")
    sandbox = ["--no-sandbox"] if os.geteuid() == 0 else []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        return subprocess.run(
            ["chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
             *sandbox, "--disable-background-networking", "--disable-component-update",
             "--disable-sync", f"--user-data-dir={profile}", "--dump-dom", path.as_uri()],
            check=True, capture_output=True, text=True, timeout=200).stdout
