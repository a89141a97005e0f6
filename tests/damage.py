"""Seeded damage to files: to their bytes, to the words of a text, or to the values of a JSON."""

import json
import math
import re
import struct
from contextlib import contextmanager

NUMBERS = [0, -1, 1, 2, 0.5, 5e-324, 1e-30, 1e-7, 255, 2**16, 2**31 - 1, 9e11, 1e30, 1.7e308]
NUMBERS += [-1.7e308, math.inf, math.nan]
TEXTS = ["", " ", ".", "..", "/", "\\", "\0", "\ud800", "é" * 300, "a/" * 1500, "images", "1,5"]
TEXTS += ["images/03.png", "masks/03.png", "points.ply", "transforms.json", "opencv", "FISHEYE"]
VALUES = [*NUMBERS, *TEXTS, 10**400, None, True, False, [], {}, [[]], [{}], ["images/03.png"]]
VALUES += [[0.1] * 7, [[1, 2], [3]], {"frames": 1}]
PATCHES = [struct.pack(end + "d", number) for number in NUMBERS for end in "<>"]
PATCHES += [b"\0" * 4, b"\xff" * 4, b"\xff" * 8, b"\n", b"-", b"#", b"e999", b"9" * 30, b"(", b"/*"]


def to_bytes(data, random):
    place = random.randrange(min(len(data), random.choice([130, len(data)])) + 1)  # headers first
    patch = random.choice([random.choice(PATCHES), random.randbytes(random.randint(1, 3))])
    replaced = random.choice([0, 1, len(data), *[len(patch)] * 6])
    return data[:place] + patch + data[place + replaced :]


def to_words(data, random):
    words = re.split(rb"(\s+)", data)
    words[random.randrange(len(words))] = str(random.choice(VALUES)).encode(errors="replace")
    return b"".join(words)


def to_values(data, random, keys):
    """One value changes or goes, or one of the `keys` gets one, at any depth."""
    node = document = json.loads(data)
    while True:
        places = list(node) if isinstance(node, dict) else range(len(node))
        inner = [node[p] for p in places if node[p] and isinstance(node[p], list | dict)]
        if not inner or random.random() < 0.3:
            break
        node = random.choice(inner)
    if places and random.random() < 0.1:
        del node[random.choice(places)]
    else:
        place = random.choice([*places, *keys] if isinstance(node, dict) else places)
        node[place] = random.choice(random.choice([NUMBERS, VALUES]))
    return json.dumps(document).encode()


@contextmanager
def damaged(path, random, keys=()):
    """The file, after one to three blows of one kind."""
    data = whole = path.read_bytes()
    is_crude = random.random() < 0.25
    for _ in range(random.choice([1, 1, 2, 3])):
        if path.suffix == ".json" and not is_crude:
            data = to_values(data, random, keys)
        elif path.suffix in (".txt", ".ply") and not is_crude:
            data = to_words(data, random)
        else:
            data = to_bytes(data, random)
    path.write_bytes(data)
    try:
        yield
    finally:
        path.write_bytes(whole)
