import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import siggen

EXAMPLE = Path(__file__).parent.parent / "scripts" / "example_rig_test.py"
pytestmark = pytest.mark.siggen("lag", K=2, tau=0.01, noise=0)


def run_pytest(folder, *words):
    command = [sys.executable, "-m", "pytest", "-q", *words]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False).stdout


def test_the_example_passes_and_can_be_pointed_at_another_bench(tmp_path):
    shutil.copy(EXAMPLE, tmp_path / "test_rig.py")
    assert "5 passed" in run_pytest(tmp_path)
    assert "3 failed, 1 passed, 1 skipped" in run_pytest(tmp_path, "--siggen-bench", "sim:cable")


def test_a_session_that_does_not_use_it_imports_nothing_heavy(tmp_path):
    (tmp_path / "test_other.py").write_text(
        "import sys\n"
        "def test_it():\n"
        "    assert 'siggen.pytest_plugin' in sys.modules\n"
        "    assert not {'numpy', 'scipy', 'jax', 'siggen.workflow'} & set(sys.modules)\n"
    )
    assert "1 passed" in run_pytest(tmp_path, "-p", "no:hypothesispytest")


@pytest.mark.siggen(K=0.5, via="serial")
def test_the_nearest_mark_wins(siggen_bench):
    assert siggen_bench.truth == {"K": 0.5, "tau": 0.01}


@pytest.mark.siggen(siggen.ODE(lambda x, u, p, t: 50 * (p.K * u - x), [0], {"K": (1, 3)}), K=2.0, tau=None)
def test_the_users_own_plant(siggen_bench):
    assert siggen_bench.play(siggen.Signal([0.25] * 10, 10)).data.y[-1, 0] == pytest.approx(0.5, abs=1e-3)
