"""The repository that the conversations are about, and what each of its commits requires."""

from tests.support.github.scene import MATRIX_FILE, POLICY, POLICY_FILE

GATE, TIER, PUSH = "gpu-ci", "gpu-ci/nightly", "gpu-ci/post-merge"
WITHOUT_SORT = """\
TORCH_CUDA_ARCH_LIST: "8.0;9.0a"
tiers: {nightly: "8.0;8.6;9.0a"}
targets:
  gemm: {sources: [gemm/main.cu], inputs: ["gemm/**"]}
  check: {needs: gemm, archs: "9.0a", inputs: ["check/**"], test: sh check/main.sh}
"""
MATRIX = WITHOUT_SORT + '  sort: {sources: [sort/main.cu], per_arch: false, archs: "8.0;9.0a", inputs: ["sort/**"]}\n'
NARROW_SORT = MATRIX.replace('archs: "8.0;9.0a"', 'archs: "8.0"')
#: From the one that requires least. A commit without a matrix requires less than any.
STRICTNESS = [None, WITHOUT_SORT, NARROW_SORT, MATRIX]
#: A branch whose matrix is WITHOUT_SORT, for a pull request to have as its base.
LAX = "lax"

BUILD, TEST, SORT, TIER_ONLY = "gemm-sm_90a", "check-sm_90a", "sort", "gemm-sm_86"
#: The files that each job's result rests on, its build's too.
INPUTS = {
    "gemm-sm_80": ["gemm/main.cu"],
    BUILD: ["gemm/main.cu"],
    TEST: ["gemm/main.cu", "check/main.sh"],
    SORT: ["sort/main.cu"],
    TIER_ONLY: ["gemm/main.cu"],
}
REQUIRED = list(INPUTS)[:-1]

SOURCES = ["README.md", "gemm/main.cu", "check/main.sh", "sort/main.cu"]
#: Each file has two versions, so that inputs come back.
EDITS = [{path: version} for version in ("second\n", "first\n") for path in SOURCES]
MATRIX_EDITS = [{MATRIX_FILE: matrix} for matrix in (WITHOUT_SORT, MATRIX, NARROW_SORT, MATRIX, None)]


def first_files(*, run_on_push):
    policy = POLICY + ("events: {pull_request: run}\n" if run_on_push else "")
    return {MATRIX_FILE: MATRIX, POLICY_FILE: policy, **dict.fromkeys(SOURCES, "first\n")}


def matrix_of(objects, sha):
    entry = objects.find(sha, MATRIX_FILE)
    return entry and objects.content(entry.sha).decode()


def drops_a_job(objects, sha, merge_base):
    return STRICTNESS.index(matrix_of(objects, sha)) < STRICTNESS.index(matrix_of(objects, merge_base))


def required(objects, sha, merge_base):
    matrix = matrix_of(objects, sha) or matrix_of(objects, merge_base)
    return {job for job in REQUIRED if job != SORT or matrix != WITHOUT_SORT}


def work(objects, sha, job):
    """The job on this commit's inputs: what a fingerprint should stand for, made without one."""
    is_narrow = job == SORT and matrix_of(objects, sha) == NARROW_SORT
    return job, is_narrow, *(objects.find(sha, path).sha for path in INPUTS[job])
