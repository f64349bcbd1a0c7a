import os
import subprocess
import sys

PROGRAM = """
import sys
import numpy as np
from stormsift.engine import jit_cache
from stormsift_sample import total
jit_cache.before_compiling.append(lambda: print("compiling"))
print(total(np.arange(4, dtype=sys.argv[1]) / 2 if sys.argv[1] == "float64" else np.arange(4, dtype=sys.argv[1])))
"""
KERNEL = """
from stormsift.engine.jit import kernel
from stormsift_helper import scaled
@kernel
def total(values):
    return scaled(values[1] + values[2])
"""
HELPER = "from stormsift.engine.jit import inline\n@inline\ndef scaled(x):\n    return x * {}\n"


def test_the_cache_serves_processes_that_start_together_and_notices_a_changed_helper(tmp_path):
    (tmp_path / "stormsift_sample.py").write_text(KERNEL)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}

    def together(factor, *kinds):
        (tmp_path / "stormsift_helper.py").write_text(HELPER.format(factor))
        how = {"cwd": tmp_path, "env": environment, "stdout": subprocess.PIPE, "text": True}
        processes = [subprocess.Popen([sys.executable, "-c", PROGRAM, kind], **how) for kind in kinds]
        return [process.communicate()[0].split() for process in processes]

    assert [words[-1] for words in together(10, "int64", "float64", "int64")] == ["30", "15.0", "30"]
    assert together(10, "int64", "float64") == [["30"], ["15.0"]]
    assert together(20, "int64") == [["compiling", "60"]]
