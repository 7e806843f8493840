#!/usr/bin/env bash
# Installs the bot from the action's own folder into $RUNNER_TEMP/ci-bot-env, which never goes on the PATH.
# UV is the path of uv, or empty if setup-uv failed. COMMAND and CI_BOT_JOB are the action's inputs `command` and `job`.
set -euo pipefail

environment=$RUNNER_TEMP/ci-bot-env
python=$environment/bin/python
# Leave the checkout, so that uv reads the runner's settings and not those of the code under test.
cd "$RUNNER_TEMP"

# A job that was killed leaves these folders behind. If a container made them as root, they cannot be removed, so they
# are renamed instead.
for folder in ci-bot-env ci-bot-job; do
  rm -rf "$folder" 2>/dev/null || mv "$folder" "$(mktemp -u ci-bot-left-XXXXXXXX)"
done

if ! UV=${UV:-$(command -v uv)}; then
  echo "::error::setup-uv could not download uv, and this machine has none. Install uv on the runner, or in the image."
  exit 3
fi

create() {
  "$UV" venv --quiet --clear --no-project "$@" "$environment"
}

install() {
  "$UV" pip install --quiet --python "$python" --require-hashes --no-deps --only-binary :all: \
    --requirements "$GITHUB_ACTION_PATH/requirements/$1.txt"
}

if ! create --managed-python --python 3.12; then
  echo "uv could not install the bot's own Python. Looking for one on this machine."
  create --python '>=3.11,<3.15'
fi
# The package is pure Python, so copying it installs it. That needs no build backend, which means that no code runs
# here unless the action's commit pins it.
cp -R "$GITHUB_ACTION_PATH/ci_bot" "$environment"/lib/python3.*/site-packages/

# The bot downloads the toolkit that a job asks for with the uv beside its Python.
ln -s "$UV" "$environment/bin/uv"

install base
if [[ $COMMAND == job ]] && ! "$python" -I "$GITHUB_ACTION_PATH/action/has_toolkit.py"; then
  echo "This machine lacks the job's compiler. Installing the bot's CUDA toolkit."
  install cuda
fi
