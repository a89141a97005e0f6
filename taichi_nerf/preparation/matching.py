"""Matching features between the pairs of pictures that are likely to overlap.

Each picture is matched with a fixed number of others, so the time grows with their number and
not with its square: its neighbours in the sequence, and those that look most like it.
"""

import itertools
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pycolmap
from scipy.cluster.vq import kmeans2, vq
from scipy.sparse.csgraph import minimum_spanning_tree

from taichi_nerf.preparation.workers import in_batches, threads

Pair = tuple[int, int]  # two places in the sequence of pictures, the earlier first

ALL_PAIRS_UP_TO = 30  # pictures
NEIGHBOURS = 3  # on each side
LOOKALIKES = 12
WORDS, SAMPLES = 128, 20_000  # of the visual vocabulary, and the descriptors it is learned from


def match_features(database: Path, names: Sequence[str]) -> None:
    if len(names) <= ALL_PAIRS_UP_TO:
        pairs = list(itertools.combinations(range(len(names)), 2))
    else:
        pairs = likely_pairs(_similarity(database, names))
    listing = database.with_name("pairs.txt")
    pairing = pycolmap.ImportedPairingOptions(match_list_path=listing)
    options = pycolmap.FeatureMatchingOptions(
        num_threads=threads(), skip_geometric_verification=True
    )

    def match(batch: Sequence[Pair]) -> None:
        listing.write_bytes("".join(f"{names[a]} {names[b]}\n" for a, b in batch).encode())
        pycolmap.match_image_pairs(database, options, pairing)

    in_batches("Matching features", match, pairs, per_thread=60)


def likely_pairs(similarity: np.ndarray) -> list[Pair]:
    places = np.arange(len(similarity))
    is_near = np.abs(places[:, None] - places) <= NEIGHBOURS
    chosen = is_near.copy()
    lookalikes = np.argsort(np.where(is_near, np.inf, -similarity))[:, :LOOKALIKES]
    chosen[places[:, None], lookalikes] = True
    # A burst of photos from one spot would match only each other. A tree joins every such group.
    chosen[minimum_spanning_tree(2 - similarity).nonzero()] = True
    return [(a, b) for a, b in np.argwhere(np.triu(chosen | chosen.T, 1)).tolist()]


def _similarity(database: Path, names: Sequence[str]) -> np.ndarray:
    """Cosines between VLAD vectors (Jégou et al. 2010), over words learned from these pictures."""
    with pycolmap.Database.open(database) as opened:
        ids = {image.name: image.image_id for image in opened.read_all_images()}

        def descriptors(name: str) -> np.ndarray:
            return opened.read_descriptors(ids[name]).data.astype(np.float32).reshape(-1, 128)

        random, share = np.random.default_rng(0), SAMPLES // len(names) + 1
        sample = np.concatenate([random.permutation(descriptors(name))[:share] for name in names])
        if len(sample) < WORDS:  # blank pictures
            return np.zeros((len(names), len(names)))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about words that no descriptor is nearest to
            words, _ = kmeans2(sample, WORDS, minit="points", seed=random)
        vectors = np.array([_vlad(descriptors(name), words) for name in names])
    vectors = _unit(vectors - vectors.mean(axis=0))
    return vectors @ vectors.T


def _vlad(descriptors: np.ndarray, words: np.ndarray) -> np.ndarray:
    """For each word, the direction in which the descriptors nearest to it differ from it."""
    nearest, _ = vq(descriptors, words)
    membership = np.eye(len(words), dtype=np.float32)[nearest]
    return _unit(membership.T @ (descriptors - words[nearest])).ravel()


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-9)
