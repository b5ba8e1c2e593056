import pytest

import siggen


@pytest.fixture
def read_text(tmp_path):
    """Write a text file and read it."""

    def read(text, name="file.csv", saved_as="utf-8", **options):
        path = tmp_path / name
        path.write_bytes(text.encode(saved_as))
        return siggen.read(path, **options)

    return read
