"""Running commands and waiting for conditions."""
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BUILD = ROOT / "build"

# Deadlines only end a test that hangs. They are long enough for nested emulation on a busy machine.
PATIENCE = 300


def run(*command, check=True, timeout=PATIENCE, input="", **options):
    """Runs a command and returns its CompletedProcess. Unless check is false, a non-zero status fails the test."""
    words = [str(word) for word in command]
    done = subprocess.run(words, input=input, capture_output=True, text=True, errors="replace", timeout=timeout,
                          **options)
    return succeeded(done) if check else done


def succeeded(done):
    assert done.returncode == 0, f"{done.args} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
    return done


def wait_for(condition, what, timeout=PATIENCE):
    """Polls until the condition gives a true value, and returns that."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Waited {timeout} s for {what}"
        time.sleep(0.1)
    return value
