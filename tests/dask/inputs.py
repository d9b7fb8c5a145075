import dask.array as da
import numpy as np


def uncomputable(array):
    """A Dask array of the same shape, which fails the test that computes it."""
    array = np.asarray(array)
    return da.from_array(array, 3).map_blocks(_fail, meta=np.empty((0,) * array.ndim, array.dtype))


def _fail(block):
    raise AssertionError("the collection was computed")


def uneven(array):
    """Chunks of very different lengths. The first, the last and one between are empty."""
    cuts = (np.array([0, 0, 0.001, 0.3, 0.3, 0.38, 1, 1]) * len(array)).astype(int)
    return da.from_array(array, (tuple(np.diff(cuts).tolist()), *array.shape[1:]), name=False)


def of_unknown_length(array):
    lazy = uneven(array)
    return lazy.map_blocks(
        np.asarray, chunks=((np.nan,) * lazy.numblocks[0], *lazy.chunks[1:]), meta=lazy._meta
    )


def tagged_sequences():
    """Sixty sequences, some of them empty. The last ones have words and a label that the others lack."""
    generator, X, y = np.random.default_rng(0), [], []
    for k in range(60):
        words = generator.integers(0, 12 + k // 5, k % 7).tolist()
        X.append([{"word": "w" * word, "size": generator.normal(word % 3, 2)} for word in words])
        tags = ["O" if word % 3 == 0 else "B-V" if word > 19 else "B-N" for word in words]
        y.append(["I-N" if t and tag == tags[t - 1] == "B-N" else tag for t, tag in enumerate(tags)])
    return X, y
