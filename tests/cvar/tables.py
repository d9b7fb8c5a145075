import numpy as np


def regression(n_rows=300, n_columns=4, seed=0):
    """Skewed noise that grows with a column, so that the tail's fit is not the mean's."""
    generator = np.random.default_rng(seed)
    X = generator.standard_normal((n_rows, n_columns)) + 1
    noise = generator.exponential(size=n_rows) * np.exp(0.5 * X[:, 0])
    return X, X @ generator.standard_normal(n_columns) + noise


def classification(n_classes=2, n_rows=300, n_columns=4, seed=0):
    generator = np.random.default_rng(seed)
    y = np.arange(n_rows) % n_classes
    return 2.5 * np.eye(n_classes, n_columns)[y] + generator.standard_normal((n_rows, n_columns)), y
