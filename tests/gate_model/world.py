"""The repository that the conversations are about, and what each of its commits requires."""

from tests.support.github.hub import MATRIX_FILE, POLICY, POLICY_FILE

GATE = "gpu-ci"
WITHOUT_SORT = """\
TORCH_CUDA_ARCH_LIST: "8.0;9.0a"
tiers: {nightly: "8.0;8.6;9.0a"}
targets:
  gemm: {sources: [gemm/main.cu], inputs: ["gemm/**"]}
  check: {needs: gemm, archs: "9.0a", inputs: ["check/**"], test: sh check/main.sh}
"""
MATRIX = WITHOUT_SORT + '  sort: {sources: [sort/main.cu], archs: "8.0", inputs: ["sort/**"]}\n'

BUILD, TEST, SORT = "gemm-sm_90a", "check-sm_90a", "sort-sm_80"
#: The files that each job's result rests on, its build's too. Only the tier has the last job.
INPUTS = {
    "gemm-sm_80": ["gemm/main.cu"],
    BUILD: ["gemm/main.cu"],
    TEST: ["gemm/main.cu", "check/main.sh"],
    SORT: ["sort/main.cu"],
    "gemm-sm_86": ["gemm/main.cu"],
}
REQUIRED = list(INPUTS)[:-1]

SOURCES = ["README.md", "gemm/main.cu", "check/main.sh", "sort/main.cu"]
#: Each file has two versions, so that inputs come back.
EDITS = [{path: version} for version in ("second\n", "first\n") for path in SOURCES]
MATRIX_EDITS = [{MATRIX_FILE: WITHOUT_SORT}, {MATRIX_FILE: MATRIX}]


def first_files(*, run_on_push):
    policy = POLICY + ("events: {pull_request: run}\n" if run_on_push else "")
    return {MATRIX_FILE: MATRIX, POLICY_FILE: policy, **dict.fromkeys(SOURCES, "first\n")}


def drops_a_job(objects, sha):
    return objects.content(objects.find(sha, MATRIX_FILE).sha) == WITHOUT_SORT.encode()


def required(objects, sha):
    return [job for job in REQUIRED if job != SORT or not drops_a_job(objects, sha)]


def work(objects, sha, job):
    """The job on this commit's inputs: what a fingerprint should stand for, made without one."""
    return job, *(objects.find(sha, path).sha for path in INPUTS[job])
