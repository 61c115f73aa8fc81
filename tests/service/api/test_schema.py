import subprocess
import sys
from pathlib import Path

from harness import Server

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
# Waiting for an offset that never comes is a 503 by design.
HOOKS = """
import schemathesis

@schemathesis.hook
def before_call(context, case, kwargs):
    for part in case.query, case.body:
        if isinstance(part, dict):
            part.pop("min_offset", None)
"""


def test_generated_requests_get_no_5xx_and_no_reply_outside_the_schema(trained_store, tmp_path, monkeypatch):
    (tmp_path / "hooks.py").write_text(HOOKS)
    monkeypatch.setenv("SCHEMATHESIS_HOOKS", "hooks")
    monkeypatch.setenv("no_proxy", "*")
    with Server(trained_store, run_jobs="false") as server:
        options = "--checks", CHECKS, "--phases", "fuzzing", "--max-examples", "8", "--seed", "1", "--no-shrink"
        command = Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json", *options
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=400)
        assert done.returncode == 0, done.stdout + done.stderr
        assert '"level": "error"' not in server.log
