"""Simulated match-up tables."""

import numpy as np
import pandas as pd


def lake(dates=8, sites=10, seed=0):
    """Chlorophyll lifts the red edge, each date has its own haze, and place and season say nothing."""
    random, n = np.random.default_rng(seed), dates * sites
    chl, sediment = random.lognormal(2.5, 0.9, n), random.lognormal(0, 0.3, n)
    day, site = np.repeat(np.arange(dates), sites), np.tile(np.arange(sites), dates)
    water = {
        "B02": 0.02 / (1 + chl / 40),
        "B03": np.full(n, 0.035),
        "B04": 0.025 / (1 + chl / 50),
        "B05": 0.015 * (1 + chl / 150),
        "B06": np.full(n, 0.006),
        "B07": np.full(n, 0.005),
    }
    haze = random.uniform(0, 0.002, dates)[day]
    return pd.DataFrame(
        {
            "site": [f"S{number}" for number in site],
            "date": pd.Timestamp("2023-04-01") + pd.to_timedelta(23 * day, "D"),
            "lon": random.uniform(8.5, 8.6, sites)[site],
            "lat": random.uniform(47.3, 47.4, sites)[site],
            **{band: r * sediment * random.lognormal(0, 0.015, n) + haze for band, r in water.items()},
            "chl_a": chl * random.lognormal(0, 0.1, n),
        }
    )


def reef_bands(depth, seed=0):
    """A sandy bottom that fades into deep water."""
    random = np.random.default_rng(seed)
    optics = {"B02": (0.06, 0.15), "B03": (0.04, 0.2), "B04": (0.03, 0.8)}
    return pd.DataFrame(
        {
            band: deep + 0.1 * np.exp(-fading * depth) + random.normal(0, 0.0005, len(depth))
            for band, (deep, fading) in optics.items()
        }
    )
