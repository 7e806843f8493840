name: ci-bot-reconcile
run-name: "ci-bot: reconcile"

on:
  schedule:
    # These minutes avoid the start of the hour, when GitHub drops the most scheduled runs.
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
      actions: write # to cancel pipelines that are outdated, or that no runner took
      contents: read # to read the matrix, the policy and the list of files
      issues: write # to write the issue of a scheduled build whose report was lost, and to see changes of base branch
      pull-requests: write # to answer commands whose run was lost
      statuses: write # to set the gate
    steps:
      - uses: OWNER/REPO@0000000000000000000000000000000000000000
        with:
          command: reconcile
          app-client-id: ${{ vars.CI_BOT_APP_CLIENT_ID }}
          app-private-key: ${{ secrets.CI_BOT_APP_PRIVATE_KEY }}
