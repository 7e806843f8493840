"""The two implementations of `handlers.forge.Forge`."""
