"""What the bot does about each comment and event, through a `Forge`. A comment comes in at `comment.on_comment`."""
