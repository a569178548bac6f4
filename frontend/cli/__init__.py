"""The `wumpuslab` command: a function for each subcommand, and the flags that they share."""
