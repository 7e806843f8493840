name: ci-bot

# `reconcile` reads the pull request and the comment from this name.
run-name: >-
  ci-bot: ${{
  github.event.comment && format('pull {0}, comment {1}', github.event.issue.number, github.event.comment.id)
  || github.event.pull_request && format('pull {0}', github.event.pull_request.number)
  || github.event_name }}

on:
  # Safe here: the jobs that can write run none of the pull request's code, plan checks the commenter's role before
  # any job starts, and a fork's code runs only when the comment names its full SHA.
  issue_comment: # zizmor: ignore[dangerous-triggers]
    types: [created]
  pull_request:
    types: [opened, reopened, synchronize, closed]
  push:
    branches: ["DEFAULT-BRANCH"]
  merge_group:
  schedule:
    - cron: "23 3 * * *"
  workflow_dispatch:
    inputs:
      tier:
        description: A tier of arch_matrix.yaml. Empty for the required list.
        type: string
        required: false

permissions: {}

jobs:
  plan:
    name: plan
    # Only the policy knows the prefix, and any line may hold the command, so this asks for no more than a slash.
    # A fork's pull_request event has no token to write with.
    if: >-
      github.event_name == 'issue_comment' && github.event.issue.pull_request
        && contains(github.event.comment.body, '/')
        && !(github.event.comment.user.type == 'Bot' && contains(github.event.comment.body, '<!-- ci-bot'))
      || github.event_name == 'pull_request' && github.event.pull_request.head.repo.full_name == github.repository
      || github.event_name != 'issue_comment' && github.event_name != 'pull_request'
    runs-on: ubuntu-latest
    timeout-minutes: 10
    # plan and report take turns at a pull request's gate. Never the whole workflow: `kill` would wait for its target.
    concurrency:
      group: ci-bot-${{ github.event.issue.number || github.event.pull_request.number || github.ref }}
      queue: max
    permissions:
      actions: write # cancel older pipelines
      contents: read # the matrix, the policy and the tree
      pull-requests: write # react and answer
      statuses: write # the gate
    outputs:
      build: ${{ steps.bot.outputs.build }}
      test: ${{ steps.bot.outputs.test }}
      fail_fast: ${{ steps.bot.outputs.fail_fast }}
      pipeline: ${{ steps.bot.outputs.pipeline }}
    steps:
      - id: bot
        uses: OWNER/REPO@0000000000000000000000000000000000000000
        with:
          command: plan
          app-client-id: ${{ vars.CI_BOT_APP_CLIENT_ID }}
          app-private-key: ${{ secrets.CI_BOT_APP_PRIVATE_KEY }}

  # build and test run the code under test: no secret, no token that writes, and no write to the Actions cache.
  build:
    name: ${{ matrix.name }}
    needs: plan
    if: needs.plan.outputs.pipeline && needs.plan.outputs.build != '[]'
    strategy:
      fail-fast: ${{ needs.plan.outputs.fail_fast == 'true' }}
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.build) }}
    runs-on: ${{ matrix.labels }}
    container:
      image: ${{ matrix.container }} # zizmor: ignore[unpinned-images] the target names it; empty is none
      options: ${{ matrix.container_options }}
    timeout-minutes: ${{ matrix.timeout_minutes }}
    cache-mode: read
    permissions:
      contents: read # the checkout
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ matrix.sha }}
          fetch-depth: ${{ matrix.fetch_depth }}
          lfs: ${{ matrix.lfs }}
          submodules: ${{ matrix.submodules }}
          persist-credentials: false
      - uses: OWNER/REPO@0000000000000000000000000000000000000000
        with:
          command: job
          job: ${{ toJSON(matrix) }}

  test:
    name: ${{ matrix.name }}
    needs: [plan, build]
    # Also after a build stage that was empty or, without fail-fast, failed.
    if: >-
      !cancelled() && needs.plan.result == 'success' && needs.plan.outputs.pipeline && needs.plan.outputs.test != '[]'
      && (needs.build.result != 'failure' || needs.plan.outputs.fail_fast != 'true')
    strategy:
      fail-fast: ${{ needs.plan.outputs.fail_fast == 'true' }}
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.test) }}
    runs-on: ${{ matrix.labels }}
    container:
      image: ${{ matrix.container }} # zizmor: ignore[unpinned-images] the target names it; empty is none
      options: ${{ matrix.container_options }}
    timeout-minutes: ${{ matrix.timeout_minutes }}
    cache-mode: read
    permissions:
      actions: read # what an earlier run built
      contents: read # the checkout
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ matrix.sha }}
          fetch-depth: ${{ matrix.fetch_depth }}
          lfs: ${{ matrix.lfs }}
          submodules: ${{ matrix.submodules }}
          persist-credentials: false
      - uses: OWNER/REPO@0000000000000000000000000000000000000000
        with:
          command: job
          job: ${{ toJSON(matrix) }}

  report:
    name: report
    needs: [plan, build, test]
    # Also if GitHub withheld `pipeline`, taking it for a secret: this job then fails, and `reconcile` settles the gate.
    if: >-
      always() && (needs.plan.outputs.pipeline
      || needs.plan.result == 'success' && (needs.plan.outputs.build != '[]' || needs.plan.outputs.test != '[]'))
    runs-on: ubuntu-latest
    timeout-minutes: 10
    concurrency:
      group: ci-bot-${{ github.event.issue.number || github.event.pull_request.number || github.ref }}
      queue: max
    permissions:
      actions: read # the jobs' records, logs and results
      contents: read # the matrix, the policy and the tree
      issues: write # the issue that tracks a failing scheduled build
      pull-requests: write # the comment
      statuses: write # the gate
    steps:
      - uses: OWNER/REPO@0000000000000000000000000000000000000000
        with:
          command: report
          pipeline: ${{ needs.plan.outputs.pipeline }}
          app-client-id: ${{ vars.CI_BOT_APP_CLIENT_ID }}
          app-private-key: ${{ secrets.CI_BOT_APP_PRIVATE_KEY }}
