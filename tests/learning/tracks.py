"""Generators of small labelled data sets with a known ground truth."""

import numpy as np
import pandas as pd

TURN_RATES = {"straight": 0.0, "circling": 6.0}


def generate_flight(label, rng, seconds=240, rate=1, speed=None, turn=None):
    """Generate a straight or circling flight, with noise on every value."""
    t = np.arange(0, seconds, 1 / rate)
    speed = speed or rng.uniform(18, 22)
    course = rng.uniform(0, 360) + (TURN_RATES[label] * rng.uniform(0.8, 1.2) if turn is None else turn) * t
    east, north = (np.cumsum(speed * part(np.radians(course))) / rate for part in (np.sin, np.cos))
    noise = rng.normal(size=(4, len(t)))
    columns = {"x": east + noise[0], "y": north + noise[1], "speed": speed + noise[2] / 4, "course": course + noise[3]}
    return pd.DataFrame({"t": t, **columns, "label": label}).assign(course=lambda table: table.course % 360)


def generate_flights(count, seed, **options):
    rng = np.random.default_rng(seed)
    labels = [*TURN_RATES] * count
    return pd.concat(
        [generate_flight(labels[index], rng, **options).assign(track=f"f{index}") for index in range(count)]
    )


def generate_blobs(rows, seed, classes=3, spread=0.6):
    """Generate Gaussian classes centred on a circle in columns `a` and `b`, and a column of noise."""
    rng = np.random.default_rng(seed)
    label = np.arange(rows) % classes
    angle, noise = 2 * np.pi * label / classes, rng.normal(0, spread, (3, rows))
    columns = {"a": classes * np.cos(angle) / 2 + noise[0], "b": classes * np.sin(angle) / 2 + noise[1]}
    return pd.DataFrame({**columns, "noise": noise[2], "label": [f"c{class_index:02}" for class_index in label]})
