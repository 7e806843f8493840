name: gpu-ci-bot
description: One step of the bot's pipeline. `ci-bot init` writes the workflows that call it.

inputs:
  command:
    description: plan, job, compare, report or reconcile.
    required: true
  job:
    description: For `job`, one entry of plan's `build` or `test`, as JSON.
  pipeline:
    description: For `report`, plan's `pipeline`.
  comparison:
    description: For `compare`, plan's `comparison`.
  spared:
    description: For `report`, compare's `spared`.
  serves:
    description: For `plan`, what the workflow can do that older ones cannot. The words are `advisory` and `compare`.
  named-secrets:
    description: For `plan`, the names of the secrets that the workflow hands to its jobs with secrets.
  app-client-id:
    description: The client id of a GitHub App to write as. Without it the bot writes with the workflow's token.
  app-private-key:
    description: That App's private key. Never give it to `job`.
  pack-cache:
    description: For `job`, `true` if the workflow is going to save the compile cache.

outputs:
  cache_packed:
    description: For `job`, `true` if the folder for the Actions cache now holds something new.
    value: ${{ steps.cache.outputs.packed }}
  build:
    description: The build stage's jobs, a JSON list.
    value: ${{ steps.bot.outputs.build }}
  test:
    description: The test stage's jobs, a JSON list. From `compare`, it is those that are left to start.
    value: ${{ steps.bot.outputs.test }}
  build_with_secrets:
    description: The build stage's jobs that have secrets, a JSON list. They are not in `build`.
    value: ${{ steps.bot.outputs.build_with_secrets }}
  test_with_secrets:
    description: The test stage's jobs that have secrets, a JSON list. They are not in `test`.
    value: ${{ steps.bot.outputs.test_with_secrets }}
  fail_fast:
    description: Whether one failed job cancels the others.
    value: ${{ steps.bot.outputs.fail_fast }}
  pipeline:
    description: What `report` needs. Empty unless jobs were started.
    value: ${{ steps.bot.outputs.pipeline }}
  comparison:
    description: What `compare` needs. Empty unless a test was planned whose build's bytes can be compared.
    value: ${{ steps.bot.outputs.comparison }}
  spared:
    description: From `compare`, the tests that do not start, for `report`.
    value: ${{ steps.bot.outputs.spared }}

runs:
  using: composite
  steps:
    - id: uv
      # setup-uv downloads uv from the internet, whatever uv's own variables say. That fails behind a firewall, and
      # install.sh then uses the uv that the runner has.
      continue-on-error: true
      uses: astral-sh/setup-uv@20cfd1bf945f4377ade1205e4dbc17946fc9a30d # v10.0.1
      env:
        UV_NO_MODIFY_PATH: "1"
      with:
        # This is the newest release of uv whose checksum this version of setup-uv knows.
        version: 0.12.4
        enable-cache: false
        add-problem-matchers: false
        # setup-uv must not look in the checkout, because any uv settings there come from the code under test.
        working-directory: ${{ runner.temp }}
        ignore-empty-workdir: true

    - name: Download the job's definition, if plan's outputs had no room for it
      if: inputs.command == 'job' && fromJSON(inputs.job || '{}').job_file
      # If the file does not arrive, the bot says what to do.
      continue-on-error: true
      uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with:
        name: ci-bot-plan
        path: ${{ runner.temp }}/ci-bot-plan-${{ github.run_id }}

    - name: Install the bot
      shell: bash
      env:
        UV: ${{ steps.uv.outputs.uv-path }}
        COMMAND: ${{ inputs.command }}
        CI_BOT_JOB: ${{ inputs.job }}
      run: bash "$GITHUB_ACTION_PATH/action/install.sh"

    - name: Unpack the compile cache, and install ccache if the job needs it
      if: inputs.command == 'job' && fromJSON(inputs.job || '{}').cache_key
      continue-on-error: true
      shell: bash
      env:
        CI_BOT_JOB: ${{ inputs.job }}
      run: exec "$RUNNER_TEMP/ci-bot-env/bin/python" -I "$GITHUB_ACTION_PATH/action/cache.py" before

    - name: Get the App's token
      id: app
      if: inputs.command != 'job' && inputs.app-client-id
      uses: actions/create-github-app-token@1b10c78c7865c340bc4f6099eb2f838309f1e8c3 # v3.1.1
      with:
        client-id: ${{ inputs.app-client-id }}
        private-key: ${{ inputs.app-private-key }}
        permission-actions: ${{ inputs.command == 'report' && 'read' || 'write' }}
        permission-contents: read
        permission-issues: ${{ inputs.command == 'plan' && 'read' || 'write' }}
        permission-pull-requests: write
        permission-statuses: write

    - name: Download what the needed job built
      if: inputs.command == 'job' && fromJSON(inputs.job || '{}').needs_artifact
      # If the needed job failed, there is nothing to download. The bot then reports that itself.
      continue-on-error: true
      uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with:
        name: ${{ fromJSON(inputs.job || '{}').needs_artifact }}
        path: ${{ runner.temp }}/ci-bot-job/in
        run-id: ${{ fromJSON(inputs.job || '{}').needs_run || github.run_id }}
        github-token: ${{ fromJSON(inputs.job || '{}').needs_run && github.token || '' }}

    - name: Download what the base built, for a benchmark
      if: inputs.command == 'job' && fromJSON(inputs.job || '{}').base_artifact
      # If the base does not build, the bot says that nothing was compared.
      continue-on-error: true
      uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with:
        name: ${{ fromJSON(inputs.job || '{}').base_artifact }}
        path: ${{ runner.temp }}/ci-bot-job/base
        run-id: ${{ fromJSON(inputs.job || '{}').base_run || github.run_id }}
        github-token: ${{ fromJSON(inputs.job || '{}').base_run && github.token || '' }}

    - name: Download what plan knew about earlier passes
      if: inputs.command == 'compare'
      # If the file does not arrive, the bot says what follows from that.
      continue-on-error: true
      uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with:
        name: ci-bot-compare
        path: ${{ runner.temp }}/ci-bot-compare

    - name: Download the builds' results
      if: inputs.command == 'compare'
      # A test whose build has no result just starts.
      continue-on-error: true
      uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with:
        pattern: ci-bot-result-*
        merge-multiple: true
        path: ${{ runner.temp }}/ci-bot-results

    - name: Gather the jobs' results, so that one download serves them all
      if: inputs.command == 'report'
      # Job results only add detail to the comment, so the gate can be set without them.
      continue-on-error: true
      uses: actions/upload-artifact/merge@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: ci-bot-results
        pattern: ci-bot-result-*

    - name: Run the bot
      id: bot
      shell: bash
      env:
        CI_BOT_COMMAND: ${{ inputs.command }}
        CI_BOT_JOB: ${{ inputs.job }}
        CI_BOT_PIPELINE: ${{ inputs.pipeline }}
        CI_BOT_COMPARISON: ${{ inputs.comparison }}
        CI_BOT_SPARED: ${{ inputs.spared }}
        CI_BOT_SERVES: ${{ inputs.serves }}
        CI_BOT_NAMED_SECRETS: ${{ inputs.named-secrets }}
        CI_BOT_LOGIN: ${{ steps.app.outputs.app-slug || 'github-actions' }}[bot]
        GITHUB_TOKEN: ${{ inputs.command != 'job' && inputs.command != 'compare' && (steps.app.outputs.token || github.token) || '' }}
      # `exec` lets the signals of a cancelled job reach the bot. `-I` keeps Python from importing modules from the
      # checkout or from PYTHONPATH. The bot inherits RUNNER_DEBUG, which turns on its debug log.
      run: exec "$RUNNER_TEMP/ci-bot-env/bin/python" -I -m ci_bot event "$CI_BOT_COMMAND"

    - name: Upload the definitions for which plan's outputs have no room
      if: inputs.command == 'plan' && steps.bot.outputs.has_job_files == 'true'
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: ci-bot-plan
        path: ${{ runner.temp }}/ci-bot-plan-${{ github.run_id }}
        if-no-files-found: error
        overwrite: true

    - name: Upload what compare needs
      if: inputs.command == 'plan' && steps.bot.outputs.comparison
      # Without it every test starts, which is better than no pipeline.
      continue-on-error: true
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: ci-bot-compare
        path: ${{ runner.temp }}/ci-bot-compare
        overwrite: true

    - name: Upload the job's result
      if: always() && inputs.command == 'job'
      continue-on-error: true
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: ${{ fromJSON(inputs.job || '{}').result_artifact }}
        path: ${{ runner.temp }}/ci-bot-job/result
        overwrite: true
        if-no-files-found: ignore

    - name: Upload what the job built
      if: ${{ !cancelled() && inputs.command == 'job' }}
      # A full storage quota must not fail a job that passed. If the outputs are missing when another job needs them,
      # this job is run again.
      continue-on-error: true
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: ${{ fromJSON(inputs.job || '{}').outputs_artifact }}
        path: ${{ runner.temp }}/ci-bot-job/out/${{ fromJSON(inputs.job || '{}').id }}
        if-no-files-found: ignore
        include-hidden-files: true
        # A re-run replaces the outputs, so that no test gets those of the attempt that failed.
        overwrite: true
        # The bot reuses no result that is older than this, so the outputs need not be kept longer.
        retention-days: 14
        # Archives and wheels are compressed already.
        compression-level: 1

    - name: Pack the compile cache
      id: cache
      if: inputs.command == 'job' && inputs.pack-cache == 'true'
      continue-on-error: true
      shell: bash
      env:
        CI_BOT_JOB: ${{ inputs.job }}
      run: exec "$RUNNER_TEMP/ci-bot-env/bin/python" -I "$GITHUB_ACTION_PATH/action/cache.py" after

    - name: Leave nothing for the runner's next job to trip over
      if: always() && inputs.command == 'job'
      continue-on-error: true
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/action/clean_up.sh"
