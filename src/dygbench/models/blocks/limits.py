"""Checks of a model's hyperparameters and of the size of its data."""

from dygbench.errors import ModelError


def require_at_least(label: str, minimum: int, **values: object) -> None:
    """Raise `ModelError` unless each of `values` is an integer of at least `minimum`."""
    for name, value in values.items():
        if not isinstance(value, int) or value < minimum:
            raise ModelError(
                f"{label}: `{name}` must be an integer of at least {minimum}, not {value!r}."
            )


def require_at_most(label: str, description: str, count: int, limit: int, advice: str) -> None:
    """Raise `ModelError` if `count`, the number of `description`, exceeds `limit`."""
    if count > limit:
        raise ModelError(
            f"{label}: {count:,} {description} exceed the limit of {limit:,}. {advice}"
        )
