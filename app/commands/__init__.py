"""One file for each command. A command imports what is slow only when it runs, so that the others start quickly."""
