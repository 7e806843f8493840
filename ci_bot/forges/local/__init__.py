"""This machine as a forge: `session` takes a comment the whole way, over `forge` and the files of `store`."""
