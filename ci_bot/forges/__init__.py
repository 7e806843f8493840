"""The two implementations of `ci_bot.forge.Forge`: GitHub, and this machine for `ci-bot local`."""
