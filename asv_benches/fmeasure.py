"""Workloads of nbopt.fmeasure."""

from functools import cache, partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, precision_recall_curve
from sklearn.model_selection import TunedThresholdClassifierCV
from sklearn.naive_bayes import BernoulliNB, GaussianNB
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits

from asv_benches._multilabel import train_and_test
from asv_benches._workload import Figure, Peer, Workload, asv_figures, asv_workloads
from nbopt._core.progress import silent
from nbopt._impl.fmeasure import rules
from nbopt._impl.fmeasure.decisions import check_settings
from nbopt.fmeasure import (
    FMeasureClassifier,
    SmoothFClassifier,
    best_threshold,
    decode,
    decode_joint,
    expected_f,
)
from tests.reference import fmeasure as reference

# The settings; test F1 in percent by a cut at 0.5, the threshold, smoothed F and DTA, as the mean of 20
# draws by an independent prototype; and the standard deviation of one draw.
MIXTURES: dict[str, tuple[dict[str, Any], list[float], Any]] = {
    "none": ({}, [97.59, 97.45, 97.59, 97.59], 0.4),
    "overlap": ({"separation": 0.4}, [56.53, 66.57, 66.67, 66.78], [2.4, 0.4, 0.4, 0.4]),
    "wide": ({"n_features": 100}, [96.05, 96.01, 96.36, 96.05], 0.4),
    "rare": ({"prior": 0.05}, [89.54, 89.48, 89.51, 89.91], 1.3),
}
# The same prototype's macro F1 at 0.5, by thresholds and by DTA, and its F1 of the rows at 0.5 and by DTA.
REAL = {
    "emotions": [0.595, 0.664, 0.688, 0.546, 0.685],
    "scene": [0.680, 0.732, 0.732, 0.575, 0.752],
    "yeast": [0.379, 0.478, 0.471, 0.601, 0.641],
    "medical": [0.180, 0.336, 0.383, 0.527, 0.790],
    "enron": [0.153, 0.237, 0.254, 0.536, 0.601],
    "Corel5k": [0.029, np.nan, 0.073, 0.141, 0.265],
}


def chances(n: float) -> np.ndarray:
    return np.random.default_rng(0).beta(0.2, 2, max(int(n), 20))


def scored(n: float) -> tuple[np.ndarray, np.ndarray]:
    p = chances(max(n, 500))
    return (np.random.default_rng(1).random(len(p)) < p).astype(int), p


def by_quadratic(p: np.ndarray) -> np.ndarray:
    return np.argsort(np.argsort(-p)) < reference.quadratic(p).argmax()


def worth(p: np.ndarray, labels: np.ndarray) -> float:
    """The expected F1 of the top sets of these sizes. A sort alone decides nothing, so it gets the best."""
    if p.ndim == 2:
        return float(np.mean(list(map(worth, p, labels))))
    return expected_f(p)[labels.sum()] if labels.dtype == bool else expected_f(p).max()


def by_curve(data: tuple[np.ndarray, np.ndarray]) -> float:
    precision, recall, thresholds = precision_recall_curve(*data)
    return thresholds[np.argmax((precision * recall / np.maximum(precision + recall, 1e-300))[:-1])]


def fitted_model(scale: float) -> tuple[Any, np.ndarray, np.ndarray]:
    y, p = scored(1e5 * scale)
    return LogisticRegression().fit(p[:, None], y), p[:, None], y


def row_probabilities(name: str, scale: float) -> np.ndarray:
    train, test = train_and_test(name, scale)
    return (
        FMeasureClassifier(LogisticRegression(C=10, max_iter=1000), method="dta")
        .fit(*train)
        .predict_proba(test.X)
    )


def neighbours(scale: float) -> tuple[np.ndarray, Any]:
    train, test = train_and_test("enron", scale)
    return train.Y, NearestNeighbors(n_neighbors=30, metric="cosine").fit(train.X).kneighbors_graph(test.X)


def joint_in_numpy(data: tuple[np.ndarray, Any]) -> np.ndarray:
    sets, sizes = data[0][data[1].indices.reshape(-1, 30)].astype(float), np.arange(1, data[0].shape[1] + 1)
    worths = (2 / 30 / (sets.sum(axis=2)[:, None] + sizes[:, None])) @ sets
    return np.sort(worths)[..., ::-1].cumsum(axis=2).diagonal(axis1=1, axis2=2).max(axis=1)


@threadpool_limits.wrap(1)
def mixture_f1(change: str, n_draws: int) -> np.ndarray:
    """Test F1 in percent on two Gaussians, with 1,000 training and 3,000 test rows."""
    settings = {"n_features": 10, "separation": 4, "prior": 0.5} | MIXTURES[change][0]
    models = [LogisticRegression(), FMeasureClassifier(LogisticRegression()), SmoothFClassifier()]
    models.append(FMeasureClassifier(LogisticRegression(), method="dta"))
    found = []
    for generator in np.random.default_rng(0).spawn(n_draws):
        y = generator.random(4000) < settings["prior"]
        shift = (2 * y[:, None] - 1) * settings["separation"] / np.sqrt(4 * settings["n_features"])
        X = shift + generator.standard_normal((4000, settings["n_features"]))
        found.append(
            [f1_score(y[1000:], model.fit(X[:1000], y[:1000]).predict(X[1000:])) for model in models]
        )
    return 100 * np.mean(found, axis=0)


@cache
@threadpool_limits.wrap(1)
def real_f1(name: str, scale: float) -> list[float]:
    train, test = train_and_test(name, scale)
    model = FMeasureClassifier(LogisticRegression(C=10, max_iter=1000), method="dta")
    p = model.fit(*train).predict_proba(test.X)
    macro, rows = (partial(f1_score, test.Y, average=each, zero_division=0) for each in ("macro", "samples"))
    by_row, by_threshold = rows(model.predict(test.X)), np.nan
    if not np.isnan(REAL[name][1]):
        by_threshold = macro(
            model.set_params(method="threshold", average="macro").fit(*train).predict(test.X)
        )
    return [macro(p > 0.5), by_threshold, macro(decode(p, average="macro").labels), rows(p > 0.5), by_row]


@threadpool_limits.wrap(1)
def shortfalls(name: str, kind: str, scale: float) -> np.ndarray:
    """How far "auto" is below the better of the bare classifier and "threshold", in each average of F1."""
    train, test = train_and_test(name, scale)
    estimator = {
        "plain": LogisticRegression(C=10, max_iter=1000),
        "weighted": LogisticRegression(class_weight="balanced"),
        "bayes": BernoulliNB() if sparse.issparse(train.X) else GaussianNB(),
    }[kind]
    found, model = [], FMeasureClassifier(estimator, method="dta").fit(*train)
    # The folds are fitted once, and serve all six choices.
    truth, settings, p = train.Y == 1, check_settings(1.0, 0.0), model.predict_proba(test.X)
    rows, scores = model._out_of_fold(train.X, truth, truth, None, None, silent)
    folds = rules.HeldOut(truth[rows], scores, None, model._fitted.constants, "predict_proba")
    for average in ("samples", "macro", "micro"):
        chosen = (
            rules.choose_rule(folds, average, settings, False),
            rules.empirical_thresholds(folds, average, settings),
        )
        predictions = [
            *(rules.apply_rule(rule, p, folds.constants, average, settings) for rule in chosen),
            p > 0.5,
        ]
        auto, *others = (f1_score(test.Y, each, average=average, zero_division=0) for each in predictions)
        found.append(max(others) - auto)
    return np.array(found)


@cache
def all_shortfalls(scale: float) -> np.ndarray:
    names = ["emotions", "scene", "yeast", "medical", "enron", "cal500"] if scale == 1 else ["emotions"]
    return np.array(
        [shortfalls(name, kind, scale) for name in names for kind in ("plain", "weighted", "bayes")]
    )


@cache
def delicious(scale: float) -> tuple[np.ndarray, np.ndarray]:
    return row_probabilities("delicious", scale), train_and_test("delicious", scale)[1].Y


def likeliest_100(scale: float) -> tuple[Any, np.ndarray]:
    p, Y = delicious(scale)
    return sparse.csr_matrix(np.where(p >= np.sort(p)[:, [-100]], p, 0)), Y


def by_xcolumns(data: tuple[Any, np.ndarray]) -> Any:
    from xcolumns.block_coordinate import predict_optimizing_macro_f1_score_using_bc

    return predict_optimizing_macro_f1_score_using_bc(data[0], 3, seed=0)


def mixture_deviation(scale: float) -> float:
    n_draws = max(int(50 * scale), 1)
    return max(
        np.max(np.abs(mixture_f1(change, n_draws) - expected) / deviation)
        for change, (_, expected, deviation) in MIXTURES.items()
    )


def real_deviation(scale: float) -> float:
    names = list(REAL) if scale == 1 else ["emotions"]
    return max(np.nanmax(np.abs(np.subtract(real_f1(name, scale), REAL[name]))) for name in names)


def mean_real_f1(column: int, scale: float) -> float:
    return np.mean([real_f1(name, scale)[column] for name in list(REAL)[: 5 if scale == 1 else 1]])


def error_by_enumeration(scale: float) -> float:
    generator, errors = np.random.default_rng(0), []
    for _ in range(max(int(500 * scale), 1)):
        p, beta = (1.2 * generator.random(8) - 0.1).clip(0, 1), 10 ** generator.uniform(-2, 2)
        every, weights, y = reference.all_sets(8), generator.random(256) ** 9, generator.random(8) < p
        joint = weights @ reference.f_measure(every, every, beta, 1) / weights.sum()
        errors += [
            decode(p, beta=beta, zero_division=1).expected_f
            - reference.expected_f_of(every, p, beta, 1).max(),
            decode_joint(every, sample_weight=weights, beta=beta, zero_division=1).expected_f - joint.max(),
            best_threshold(y, p, beta=beta).f - max(reference.f_at(cut, y, p, np.ones(8), beta) for cut in p),
        ]
    return np.abs(errors).max()


def error_at_a_million(scale: float) -> float:
    n = int(1e5 * scale)
    p, counts = np.repeat([0.7, 0.05], [n, 9 * n]), (0.7, n, 0.05, 9 * n)
    f, found = expected_f(p), decode(p)
    errors = [f[k] - reference.two_values(*counts, k, 1) for k in (1, n, 5 * n, 10 * n)]
    return np.abs([*errors, found.expected_f - reference.two_values(*counts, found.labels.sum(), 1)]).max()


def decoded(p: np.ndarray, n_jobs: int | None) -> np.ndarray:
    return decode(p, n_jobs=n_jobs).labels


QUADRATIC = "the quadratic algorithm in NumPy"
WORKLOADS = [
    Workload(
        "decode_10k",
        "`decode`, 10,000 items (expected F1)",
        lambda scale: chances(1e4 * scale),
        decoded,
        worth,
        [Peer(QUADRATIC, by_quadratic, 500, 1e-12)],
        maximise=True,
    ),
    Workload(
        "decode_1m",
        "`decode`, 1,000,000 items (expected F1)",
        lambda scale: chances(1e6 * scale),
        decoded,
        worth,
        [Peer("`numpy.sort` alone", np.sort, 0.167, 1e-12)],
        maximise=True,
        grows=True,
    ),
    Workload(
        "expected_f_1m",
        "`expected_f`, 1,000,000 items",
        lambda scale: chances(1e6 * scale),
        lambda p, n_jobs: expected_f(p),
        lambda p, f: f.max(),
        maximise=True,
        grows=True,
    ),
    Workload(
        "rows_yeast",
        "`decode`, yeast's 917 rows of 14 (expected F1)",
        partial(row_probabilities, "yeast"),
        decoded,
        worth,
        [Peer(QUADRATIC, lambda p: np.array(list(map(by_quadratic, p))), slack=1e-12)],
        maximise=True,
    ),
    Workload(
        "rows_wide",
        "`decode`, 20,000 rows of 374",
        lambda scale: chances(374 * int(2e4 * scale)).reshape(-1, 374) ** 4,
        decoded,
        lambda p, labels: worth(p[:50], labels[:50]),
        maximise=True,
    ),
    *(
        Workload(
            name,
            f"`decode`, macro F1 at 3 labels a row, delicious, {form} (test F1)",
            data,
            lambda data, n_jobs: decode(data[0], average="macro", max_labels=3, n_jobs=n_jobs).labels,
            lambda data, labels: f1_score(
                data[1], sparse.csr_array(labels).toarray() > 0, average="macro", zero_division=0
            ),
            [Peer("xcolumns", by_xcolumns, 2, 0.005)],  # its seeds differ by as much
            maximise=True,
        )
        for name, form, data in [
            ("limits", "dense", delicious),
            ("limits_sparse", "100 entries a row", likeliest_100),
        ]
    ),
    Workload(
        "joint",
        "`decode_joint`, 30 neighbours for each of enron's 579 rows (expected F1)",
        neighbours,
        lambda data, n_jobs: decode_joint(data[0], sample_weight=data[1], n_jobs=n_jobs).expected_f,
        lambda data, f: f.mean(),
        [Peer("GFM in batched NumPy", joint_in_numpy, slack=1e-12)],
        maximise=True,
    ),
    Workload(
        "threshold",
        "`best_threshold`, 1,000,000 scores (F1)",
        lambda scale: scored(1e6 * scale),
        lambda data, n_jobs: best_threshold(*data, n_jobs=n_jobs).threshold,
        lambda data, threshold: f1_score(data[0], data[1] >= threshold),
        [Peer("`precision_recall_curve`", by_curve, 8, 1e-12)],
        maximise=True,
        grows=True,
    ),
    Workload(
        "prefit",
        "`FMeasureClassifier`, prefit, 100,000 rows (F1)",
        fitted_model,
        lambda data, n_jobs: FMeasureClassifier(data[0], cv="prefit").fit(*data[1:]),
        lambda data, model: f1_score(data[2], model.predict(data[1])),
        [
            Peer(
                "`TunedThresholdClassifierCV`",
                lambda data: TunedThresholdClassifierCV(data[0], scoring="f1", cv="prefit", refit=False).fit(
                    *data[1:]
                ),
            )
        ],
        maximise=True,
    ),
]
FIGURES = [
    Figure(
        "enumeration", "Both decoders and the threshold: largest error, 8 items", error_by_enumeration, 1e-12
    ),
    Figure("million", "`expected_f` and `decode`: largest error, 1,000,000 items", error_at_a_million, 1e-12),
    Figure(
        "mixtures",
        "Two Gaussians: largest gap to 16 reference values of test F1, in deviations of one draw",
        mixture_deviation,
        at_most=1,
    ),
    Figure(
        "real", "Six real sets: largest gap to 29 reference values of test F1", real_deviation, at_most=0.01
    ),
    Figure(
        "auto_worst",
        '`"auto"` below the better of the bare classifier and `"threshold"`: largest of 54 gaps in test F1',
        lambda scale: all_shortfalls(scale).max(),
        at_most=0.02,
    ),
    Figure(
        "auto_mean",
        '`"auto"` above that better one: mean of the 54',
        lambda scale: -all_shortfalls(scale).mean(),
    ),
    *(
        Figure(name, f"Mean test F1 of the real sets without Corel5k: {title}", partial(mean_real_f1, column))
        for column, (name, title) in enumerate(
            {
                "macro_half": "macro, cut at 0.5",
                "macro_threshold": "macro, thresholds",
                "macro_dta": "macro, DTA",
                "rows_half": "by row, cut at 0.5",
                "rows_dta": "by row, DTA",
            }.items()
        )
    ),
]

Workloads = asv_workloads(__name__, WORKLOADS)
Figures = asv_figures(__name__, [figure for figure in FIGURES if figure.at_most])
