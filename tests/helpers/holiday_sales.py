"""Daily sales of a few shops: 100 - 50 x holiday + noise, with unpredictable holidays."""

import numpy as np
import pandas as pd


def make_sales(num_days=200, shops=("east", "north", "west")):
    generator = np.random.default_rng(0)
    holidays = (generator.random(num_days) < 0.2).astype(int).repeat(len(shops))
    return pd.DataFrame(
        {
            "date": pd.date_range("2024-01-01", periods=num_days).repeat(len(shops)),
            "shop": list(shops) * num_days,
            "sales": (100 - 50 * holidays + generator.normal(size=len(holidays))).round(2),
            "is_holiday": holidays,
        }
    )


def write_frame(directory, name, frame):
    frame.to_csv(directory / name, index=False)
    return directory / name
