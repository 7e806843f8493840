"""The plugin through which shards, retries and the quarantine reach pytest.

The bot never imports `ci_bot_pytest.py`. It copies the file to where the project's own Python finds it, in
`steps/run_test/pytest_calls.py`.
"""
