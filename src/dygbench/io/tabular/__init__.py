"""From a table's bytes to typed columns with roles."""
