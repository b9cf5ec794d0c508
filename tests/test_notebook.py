"""The worked notebook runs in a real kernel, and shows its tables and pictures."""

import json
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

NOTEBOOK = Path(__file__).parent.parent / "examples" / "bioassay.ipynb"


def test_the_notebook_runs(tmp_path, monkeypatch):
    kernel = tmp_path / "kernels" / "python3"  # this interpreter, whatever kernels are installed
    kernel.mkdir(parents=True)
    command = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    (kernel / "kernel.json").write_text(json.dumps({"argv": command, "display_name": "test", "language": "python"}))
    for name in ("JUPYTER_PATH", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(name, str(tmp_path))

    notebook = NotebookClient(nbformat.read(NOTEBOOK, as_version=4), timeout=300).execute()
    shown = [output["data"] for cell in notebook.cells for output in cell.get("outputs", ()) if "data" in output]
    assert "95% HDI" in shown[0]["text/html"]
    assert 'class="dataframe"' in shown[2]["text/html"]
    assert sum("image/png" in one for one in shown) == 2
