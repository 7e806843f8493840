import os
import subprocess
import sysconfig

import pytest

COMPLETE = """\
eval "$(ci-bot completion bash)"
COMP_LINE=$1 COMP_POINT=${#1} COMP_TYPE=9
"$(complete -p ci-bot | awk '{print $(NF-1)}')" ci-bot 2>/dev/null
echo "${COMPREPLY[@]}"
"""


@pytest.mark.parametrize(("line", "word"), [("ci-bot doc", "doctor"), ("ci-bot init --ac", "--action")])
def test_bash_completes_subcommands_and_flags(line, word):
    env = {**os.environ, "PATH": f"{sysconfig.get_path('scripts')}:{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-c", COMPLETE, "bash", line], env=env, capture_output=True, text=True, check=True)
    assert done.stdout.split() == [word]
