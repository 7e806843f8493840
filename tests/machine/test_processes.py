import os
import uuid

from ci_bot.machine.processes import ProcessGroup
from tests.machine.watching import eventually, processes_with, running


def test_a_group_ends_processes_that_left_it_and_deletes_its_folder(tmp_path):
    mark = uuid.uuid4().hex
    (tmp_path / "scratch").mkdir()
    with ProcessGroup(tmp_path / "scratch") as group:
        script = f"setsid sleep 601 & env -i MARK={mark} sleep 602 & wait"
        group.start(["bash", "-c", script], env={**os.environ, "MARK": mark})
        assert eventually(lambda: len(running(mark, "sleep\0" + "60")) == 2)
    assert eventually(lambda: not processes_with(mark), seconds=2)
    assert not (tmp_path / "scratch").exists()
