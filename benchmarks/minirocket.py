"""aeon's MiniRocket on causal windows of a track: a peer for benchmarks.accuracy that needs no designed features."""

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.linear_model import RidgeClassifierCV
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.preprocessing import StandardScaler

from streamer.learning.fitting.features import compute_input_columns
from streamer.model.schema.motion import MotionSpec

KERNEL_COUNT = 1680
RIDGE_CANDIDATES = 1e2, 1e3, 1e4, 1e5
CHANNELS = "speed", "fix_speed", "turn_rate", "altitude", "vertical_rate"


def build_causal_windows(examples, rows, offsets):
    """Return each channel's newest value `offsets` seconds before each of `rows`. Shape: (rows, channels, offsets).

    A time before a track's start has its first reading. A channel without a value so far is NaN.
    """
    motion = MotionSpec(features={name: {"of": name} for name in CHANNELS}, gap=600)
    columns = pd.DataFrame(compute_input_columns(examples, motion, np.arange(len(examples))))
    values, windows = columns.groupby(examples.track).ffill().to_numpy(np.float32), []
    for row, start in zip(rows, np.searchsorted(examples.track, examples.track[rows]), strict=True):
        counts = np.searchsorted(examples.t[start : row + 1], examples.t[row] - offsets, "right")
        windows.append(values[start + np.maximum(counts - 1, 0)].T)
    return np.array(windows)


def predict_with_minirocket(train_windows, truth, group, test_windows, seed):
    """Return a softmax of the ridge scores for each array of `test_windows`. Grouped folds select the penalty."""
    from aeon.transformations.collection.convolution_based import MiniRocket

    channels = np.flatnonzero(~np.isnan(train_windows).all(axis=(0, 2)))
    mean, spread = (f(train_windows[:, channels], axis=(0, 2), keepdims=True) for f in (np.nanmean, np.nanstd))

    def standardize_windows(windows):
        return np.nan_to_num((windows[:, channels] - mean) / spread)

    rocket = MiniRocket(KERNEL_COUNT, random_state=seed).fit(standardize_windows(train_windows))

    def extract_features(windows):
        # MiniRocket's kernels sum to 0, so the newest and the mean values are added to show the levels.
        windows = standardize_windows(windows)
        return np.hstack((rocket.transform(windows), windows[:, :, -1], windows.mean(axis=2)))

    scaler = StandardScaler()
    x = scaler.fit_transform(extract_features(train_windows))
    folds = list(StratifiedGroupKFold(3).split(x, truth, group))
    ridge = RidgeClassifierCV(RIDGE_CANDIDATES, cv=folds, scoring="balanced_accuracy", class_weight="balanced")
    ridge.fit(x, truth)
    return [softmax(ridge.decision_function(scaler.transform(extract_features(w))), axis=1) for w in test_windows]
