"""A plan's jobs: what each needs, whether it is up to date, and what it runs."""
