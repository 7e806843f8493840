"""This machine as a forge, for `ci-bot local`.

session   takes a comment the whole way: plan, jobs and report
forge     implements `Forge` with git and the files of `store`
runner    runs the jobs, as GitHub Actions would
"""
