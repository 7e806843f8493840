"""GitHub's endpoints, as far as the bot calls them. Each takes the server, the request and the path's parameters."""
