#!/usr/bin/env bash
# Removes the bot's folders after a job.
# A container that runs as root also leaves root's files in the folders that it shares with the runner. The runner's
# own user could neither change nor remove those files, so this script makes that user their owner.
set -uo pipefail

chmod -R u+rwx -- "$RUNNER_TEMP"/ci-bot-job 2>/dev/null
rm -rf -- "$RUNNER_TEMP"/ci-bot-env "$RUNNER_TEMP"/ci-bot-job "$RUNNER_TEMP"/ci-bot-left-* "$RUNNER_TEMP"/ci-bot-plan-*

if [[ $EUID == 0 && ! -O $RUNNER_TEMP ]]; then
  for folder in "$RUNNER_TEMP" "$GITHUB_WORKSPACE" "${RUNNER_TOOL_CACHE:-$RUNNER_TEMP}"/{uv,ci-bot}; do
    [[ ! -d $folder ]] || find "$folder" -xdev -user 0 -exec chown --no-dereference --reference="$RUNNER_TEMP" {} +
  done
fi
