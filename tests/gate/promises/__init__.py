"""Random conversations with the real handlers, judged by an oracle that knows only the promises."""
