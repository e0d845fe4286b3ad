"""The `semcache` command. Its command line is public, and its modules are not."""
