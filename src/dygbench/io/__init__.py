"""Downloads, archives and file readers."""
