name: ci-bot-reconcile
run-name: "ci-bot: reconcile"

on:
  schedule:
    # Off the hour, when GitHub drops the most scheduled runs.
    - cron: "17,47 * * * *"
  workflow_dispatch:

permissions: {}

concurrency:
  group: ci-bot-reconcile

jobs:
  reconcile:
    name: reconcile
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      actions: write # cancel pipelines that are outdated, or that no runner took
      contents: read # the matrix, the policy and the tree
      issues: write # the issue of a scheduled build whose report was lost
      pull-requests: write # answer commands whose run was lost
      statuses: write # settle the gate
    steps:
      - uses: OWNER/REPO@0000000000000000000000000000000000000000
        with:
          command: reconcile
          app-client-id: ${{ vars.CI_BOT_APP_CLIENT_ID }}
          app-private-key: ${{ secrets.CI_BOT_APP_PRIVATE_KEY }}
