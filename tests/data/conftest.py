import pytest

from bayesc.data.formats import delimited, stream


@pytest.fixture(params=["whole", "blocks"])
def file(request, tmp_path, monkeypatch):
    """Writes a file that is then read as a small one is, or as a large one is."""
    if request.param == "blocks":
        for name in ("SMALL", "_HEAD"):
            monkeypatch.setattr(stream, name, 40)
        monkeypatch.setattr(stream, "_BLOCK", 30)
        monkeypatch.setattr(delimited, "_LEAST_PIECE", 20)

    def file(content, name="t.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return file
