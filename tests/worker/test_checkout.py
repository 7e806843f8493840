"""A job that counts toward the gate sees its inputs at the planned commit, and nothing else."""

import shutil
import subprocess
from dataclasses import replace

import pytest

from ci_bot.git import Repository
from ci_bot.snapshot import take_snapshot
from ci_bot.worker.source import WorkingTree
from tests.support.project import Project, kernel
from tests.worker.rig import Rig, said

LIST_FILES = "find . -name .git -prune -o ! -type d -print | LC_ALL=C sort"


def test_a_job_sees_only_its_inputs_in_a_clean_repository(rig):
    rig.project.write({"src/a b.h": "", "src/[x].h": "", "docs/index.md": "", "arch_matrix.yaml": ""})
    rig.test(f"{LIST_FILES}; git status --porcelain; git rev-parse HEAD", "inputs: src")
    assert rig.log() == ["./src/[x].h", "./src/a b.h", rig.revision]


def test_a_narrow_inputs_fails_loudly(rig):
    rig.project.write({"src/a.h": "", "data/expected": ""})
    result = rig.test("cat data/expected", "inputs: src")
    assert (result.state, result.fault) == ("failed", None)
    assert "data/expected" in result.log_tail


def test_modes_links_and_attributes_are_the_commits(rig):
    rig.project.write({"run": "echo ran", "a.bat": "x\n", ".gitattributes": "*.bat eol=crlf"})
    (rig.project.root / "run").chmod(0o755)
    (rig.project.root / "link").symlink_to("run")
    rig.test("./link; readlink link; wc -c < a.bat")
    assert rig.log() == ["ran", "run", "3"]


def test_dirty_state_and_settings_do_not_leak_in_and_the_repository_is_not_touched(rig, tmp_path, monkeypatch):
    commit = rig.project.commit({"file": "committed\n"})
    rig.project.write({"file": "staged\n"}).git("add", "file")
    rig.project.write({"file": "edited\n", "untracked": ""})
    (tmp_path / "gitconfig").write_text("[core]\nautocrlf = true\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))

    def everything():
        return {path: path.read_bytes() for path in rig.project.root.rglob("*") if path.is_file()}

    before = everything()
    rig.test("ls; wc -c < file; echo x > file; git commit -qam x 2> /dev/null; git tag v9", revision=commit)
    assert rig.log() == ["file", str(len("committed\n"))]
    assert everything() == before
    assert list(rig.scratch.iterdir()) == []


def test_a_git_hooks_variables_lead_nowhere(rig, monkeypatch):
    jobs = rig.plan("t: {test: git rev-parse --absolute-git-dir, gpus: 0}", revision=rig.project.commit({"a": ""}))
    index = rig.project.root / ".git/index"
    before = index.read_bytes()
    monkeypatch.setenv("GIT_DIR", str(index.parent))
    monkeypatch.setenv("GIT_INDEX_FILE", str(index))
    rig.start(jobs)
    assert rig.log()[0].startswith(str(rig.scratch))
    assert index.read_bytes() == before


def test_one_jobs_commands_leave_nothing_for_the_next(rig):
    rig.project.write({"file": "1\n"})
    results = rig.run("t: {test: 'ls; cat file; touch left; echo 2 > file', gpus: 0}", archs="8.0;9.0")
    assert [rig.log(result.job_id) for result in results] == [["file", "1"]] * 2


def test_the_folder_is_the_same_on_another_commit(rig):
    rig.test("pwd")
    first = rig.log()
    rig.project.write({"new": ""})
    rig.test("pwd")
    assert rig.log() == first


def test_a_checkout_that_a_command_locked_is_removed(rig):
    assert rig.test("mkdir -p a/b; touch a/b/c; chmod 0 a/b a").state == "passed"
    assert list(rig.scratch.iterdir()) == []


def test_another_commit_than_was_planned_is_refused(rig):
    jobs = rig.plan("t: {test: echo ran, gpus: 0}")
    rig.revision = rig.project.commit({"pushed": "since"})
    (result,) = rig.start(jobs)
    assert (result.state, result.fault, rig.log()) == ("failed", "runner", [])
    assert f"planned for the fingerprint {jobs[0].fingerprint}" in said(result)


def test_another_definition_than_was_planned_is_refused(rig):
    (job,) = rig.plan("t: {test: 'false', gpus: 0}")
    (result,) = rig.start([replace(job, recipe=job.recipe.model_copy(update={"test": "true"}))])
    assert "fingerprint" in said(result)


def test_a_commit_that_the_runner_lacks(rig):
    jobs = rig.plan("t: {test: 'true', gpus: 0}")
    rig.revision = "1" * 40
    (result,) = rig.start(jobs)
    assert result.fault == "runner"
    assert f"does not have {rig.revision}" in said(result)


@pytest.mark.parametrize(("history", "expected"), [("false", ["1", "none"]), ("true", ["2", "v1"])])
def test_history_and_tags_are_there_only_when_asked_for(rig, history, expected):
    rig.project.commit()
    rig.project.git("tag", "-am", "One", "v1")
    script = "git rev-list --count HEAD; git describe --abbrev=0 2> /dev/null || echo none"
    rig.test(script, f"checkout: {{history: {history}}}")
    assert rig.log() == expected


@pytest.mark.parametrize(("commits", "expected"), [(0, "1"), (2, "3")])
def test_a_snapshot_becomes_a_commit_on_top_of_head(rig, commits, expected):
    for _ in range(commits):
        rig.project.commit()
    snapshot = take_snapshot(Repository(rig.project.write({"new": "untracked\n"}).root)).tree
    rig.test("cat new; git status --short; git rev-list --count HEAD", "checkout: {history: true}", revision=snapshot)
    assert rig.log() == ["untracked", expected]


@pytest.mark.parametrize("kind", ["shallow clone", "linked worktree", "sha256"])
def test_other_kinds_of_repository(rig, tmp_path, kind):
    rig.project.commit()
    rig.project.commit({"file": "here\n"})
    other = tmp_path / "a folder"
    commands = {
        "shallow clone": ["clone", "--depth=1", rig.project.root.as_uri(), other],
        "linked worktree": ["worktree", "add", "--detach", other],
        "sha256": ["init", "--object-format=sha256", other],
    }
    rig.project.git(*commands[kind])
    rig.project.root = other
    rig.project.write({"file": "here\n"})
    result = rig.test("cat file; git log > /dev/null; git fsck --no-dangling", "checkout: {history: true}")
    assert (result.state, rig.log()) == ("passed", ["here"])


def test_a_repository_that_another_user_owns(rig, monkeypatch):
    jobs = rig.plan("t: {test: cat file, gpus: 0}", revision=rig.project.commit({"file": "here\n"}))
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    with pytest.raises(subprocess.CalledProcessError):
        rig.project.git("status")
    rig.start(jobs)
    assert rig.log() == ["here"]


@pytest.fixture
def with_submodules(rig, tmp_path):
    def add(outer, inner, path):
        outer.git("-c", "protocol.file.allow=always", "submodule", "add", inner.root, path)
        outer.commit()

    leaf, middle = Project(tmp_path / "leaf"), Project(tmp_path / "middle")
    leaf.commit({"leaf.h": "leaf\n"})
    add(middle.write({"middle.h": "middle\n"}), leaf, "leaf")
    add(rig.project, middle, "third/middle")
    rig.project.git("-c", "protocol.file.allow=always", "submodule", "update", "--init", "--recursive")
    return rig


def test_submodules_are_checked_out_recursively_as_committed(with_submodules):
    rig = with_submodules
    rig.project.write({"third/middle/middle.h": "edited\n"})
    rig.test("cat third/middle/middle.h third/middle/leaf/leaf.h; git status -s", "checkout: {submodules: true}")
    assert rig.log() == ["middle", "leaf"]


@pytest.mark.parametrize(("more", "state"), [("", "passed"), (", third/middle/*.cuda", "failed")])
def test_sources_inside_a_submodule_must_match_on_the_runner(with_submodules, more, state):
    Project(with_submodules.project.root / "third/middle").commit({"k.cu": kernel()})
    (result,) = with_submodules.run(
        f"t: {{sources: [third/middle/*.cu{more}], compiler: nvrtc, checkout: {{submodules: true}}}}"
    )
    assert result.state == state


def test_submodules_stay_empty_unless_asked_for(with_submodules):
    assert with_submodules.test("rmdir third/middle").state == "passed"


def test_a_submodule_that_the_runner_lacks(with_submodules):
    with_submodules.project.git("submodule", "deinit", "--force", "--all")
    result = with_submodules.test("true", "checkout: {submodules: true}")
    assert result.fault == "runner"
    assert "git submodule update --init" in said(result)


@pytest.fixture
def with_lfs(rig):
    if not shutil.which("git-lfs"):
        pytest.skip("git-lfs is not installed")
    rig.project.git("lfs", "install", "--local")
    rig.project.commit({".gitattributes": "*.bin filter=lfs -text", "big.bin": "content\n"})
    return rig


@pytest.mark.parametrize(("lfs", "start"), [("true", "content"), ("false", "version https://git-lfs")])
def test_lfs_files_are_pointers_unless_asked_for(with_lfs, lfs, start):
    result = with_lfs.test('head -1 big.bin; test -z "$(git status -s)"', f"checkout: {{lfs: {lfs}}}")
    assert result.state == "passed"
    assert with_lfs.log()[0].startswith(start)


def test_lfs_files_that_the_runner_lacks(with_lfs):
    commit = with_lfs.project.git("rev-parse", "HEAD")
    shutil.rmtree(with_lfs.project.root / ".git/lfs/objects")
    result = with_lfs.test("true", "checkout: {lfs: true}", revision=commit)
    assert result.fault == "runner"
    assert "git lfs pull" in said(result)


def test_a_working_tree_has_what_git_does_not_ignore(with_submodules):
    project = with_submodules.project
    project.commit({"tracked": "", "deleted": "", ".gitignore": "*.o"})
    project.write({"deleted": None, "new": "", "a.o": "", "out/old.cu": "", "outer": ""})
    files = [path for path in WorkingTree(project.root).files(project.root / "out") if ".git" not in path]
    assert files == ["new", "outer", "third/middle/leaf/leaf.h", "third/middle/middle.h", "tracked"]


def test_a_working_tree_outside_git(project):
    project.write({"a/b.cu": "", "out/c.cu": ""})
    shutil.rmtree(project.root / ".git")
    (project.root / "a/loop").symlink_to(project.root)
    assert WorkingTree(project.root).files(project.root / "out") == ["a/b.cu"]


def test_a_scratch_folder_inside_the_repository_is_a_repository_of_its_own(project):
    rig = Rig(project, Repository(project.root).state_folder())
    rig.test("git rev-parse --show-toplevel; pwd")
    assert rig.log()[0] == rig.log()[1] != str(project.root)
