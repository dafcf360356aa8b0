import json
import subprocess
import sys

from harness.model.run import CONTROL_TOLERANCE

PRINT = "import json, harness.model.run as run; print(json.dumps(run.CONTROL_TOLERANCE))"


def test_a_started_process_tolerates_a_busy_cpu_as_this_one_does(real_tolerance):
    assert json.loads(subprocess.check_output([sys.executable, "-c", PRINT])) == CONTROL_TOLERANCE
    assert CONTROL_TOLERANCE["cpu"] > real_tolerance
