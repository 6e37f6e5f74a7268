"""The catalog's data sets and users' files, loaded by name."""
