"""A GitHub on loopback, and the bot's workflow played against it, so that tests read as conversations.

The server:  `repository` and `runs` hold the state, `api/` serves it, `description` holds it to GitHub's own schemas.
The people:  `scene.GitHub` and `pull.Pull` comment, push and schedule; each event gives a `pipeline.Pipeline`.
"""
