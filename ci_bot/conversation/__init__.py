"""What the bot says to people: on a pull request, and in the issue that follows a failing scheduled build."""
