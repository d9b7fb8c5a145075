import numpy as np


def stream(n_rows, n_features, n_labels, density=1.0):
    """Rows of about unit length with correlated labels. Row 3 has no features, 4 no labels and 5 all."""
    generator = np.random.default_rng(0)
    X = generator.standard_normal((n_rows, n_features)) * (generator.random((n_rows, n_features)) < density)
    X /= np.sqrt(n_features * density)
    factors = X @ generator.standard_normal((n_features, 3))
    Y = 1 * (
        factors @ generator.standard_normal((3, n_labels)) + generator.standard_normal((n_rows, n_labels)) > 1
    )
    X[3], Y[4], Y[5] = 0, 0, 1
    return X, Y


def with_ones(X):
    return np.column_stack([X, np.ones(len(X))])
