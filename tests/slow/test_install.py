import json
import re
import subprocess
import sys

import pytest
from support import BIN, ROOT


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_demo_runs_from_a_clean_install(source, tmp_path):
    def run_command(*command):
        process = subprocess.run(list(map(str, command)), cwd=tmp_path, capture_output=True, text=True, timeout=1800)
        assert process.returncode == 0, process.stderr[-3000:]
        return process

    package = f"qtag @ git+file://{ROOT}"
    if source == "wheel":
        run_command("git", "clone", ROOT, "checkout")
        run_command(BIN / "uv", "build", "--wheel", "--python", sys.executable, "--out-dir", "dist", "checkout")
        package = next((tmp_path / "dist").glob("*.whl"))
    run_command(BIN / "uv", "venv", "--python", sys.executable, "clean")
    run_command(
        BIN / "uv", "pip", "install", "--python", "clean/bin/python", "--constraint", ROOT / "constraints.txt", package
    )
    for name in ("model", "jobs", "schemas"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('a file of the user was imported')")
    demo = run_command(tmp_path / "clean/bin/qtag", "demo", "--json")
    assert not re.search("warn|leak", demo.stderr, re.I), demo.stderr
    result = json.loads(demo.stdout)
    assert result["tag"]["tagged"] == 3000 and result["evaluate"]["f_rank"] > 0.4 and "synthetic" in result["note"]
