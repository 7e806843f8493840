"""Adopting the bot: `init` writes its files into a repository, and `doctor` checks them and the machine."""
