"""Where a binary's estimated time and its memory go, op by op. docs/profiling.md describes what is written."""
