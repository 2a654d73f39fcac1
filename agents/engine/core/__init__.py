"""The data structures, backups, options, results and constants that the entire engine shares."""
