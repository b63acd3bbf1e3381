"""Checks a scene graph's JSON on a bitmap of square centimetres. It shares no code with the pack."""

import numpy as np

PATH = 60
FORWARD = {0: (0, -1), 90: (1, 0), 180: (0, 1), 270: (-1, 0)}


def faults(graph):
    room, pieces = graph["room"], graph["furniture_placements"]
    width, depth = (round(room["size"][side] * 100) for side in ("width", "depth"))
    boxes = {thing["id"]: box_of(thing) for thing in [*room["obstacles"], *pieces]}
    taken, found = np.zeros((width, depth), bool), []
    for name, (x0, y0, x1, y1) in boxes.items():
        if x0 < 0 or y0 < 0 or x1 > width or y1 > depth:
            return [f"{name} is outside"]
        if taken[x0:x1, y0:y1].any() and any(piece["id"] == name for piece in pieces):
            found.append(f"{name} overlaps")
        taken[x0:x1, y0:y1] = True

    def in_front(opening, reach):
        low, high = (round(100 * (opening["offset"] + side * opening["width"] / 2)) for side in (-1, 1))
        return {
            "south_wall": (low, 0, high, reach),
            "north_wall": (low, depth - reach, high, depth),
            "west_wall": (0, low, reach, high),
            "east_wall": (width - reach, low, width, high),
        }[opening["wall"]]

    for piece in pieces:
        box = boxes[piece["id"]]
        for door in room["doors"]:
            if meet(box, in_front(door, round(100 * door["width"]))):
                found.append(f"{piece['id']} blocks a door")
        for window in room["windows"]:
            if piece["height"] > 1.1 and meet(box, in_front(window, 50)):
                found.append(f"{piece['id']} blocks a window")

    walked = walkable(taken, in_front(room["doors"][0], PATH))
    goals = {piece["id"]: boxes[piece["id"]] for piece in pieces}
    goals |= {door["id"]: in_front(door, 1) for door in room["doors"]}
    for name, (x0, y0, x1, y1) in goals.items():
        if not walked[max(x0 - PATH - 1, 0) : x1 + 2, max(y0 - PATH - 1, 0) : y1 + 2].any():
            found.append(f"{name} is unreachable")
    return found


def nonsense(graph):
    """What fits, and yet nobody would do."""
    size, pieces, found = graph["room"]["size"], graph["furniture_placements"], []

    def ahead(piece, metres):
        """The types at that distance from its front; or, for a negative one, behind its back."""
        (east, north), reach = (
            FORWARD[piece["rotation"]],
            metres + np.sign(metres) * piece["size"]["depth"] / 2,
        )
        x, y = piece["position"]["x"] + east * reach, piece["position"]["y"] + north * reach
        if not (0 < x < size["width"] and 0 < y < size["depth"]):
            return {"wall"}
        return {other["type"] for other in pieces if meet(box_of(other), (100 * x, 100 * y) * 2)}

    types = [piece["type"] for piece in pieces]
    for piece in pieces:
        kind = piece["type"]
        if kind in ("bed", "single_bed", "wardrobe", "bookshelf") and ahead(piece, -0.02) != {"wall"}:
            found.append(f"{piece['id']} has no wall behind it")
        for chair, table in (("desk_chair", "desk"), ("dining_chair", "dining_table")):
            if kind == chair and table in types and not any(table in seen for seen in ahead(piece, 0.1)):
                found.append(f"{piece['id']} is not at its table")
        if kind == "sofa" and (ahead(piece, 0.3) | ahead(piece, 0.7)) - {"coffee_table"}:
            found.append(f"{piece['id']} has something in its face")
        if kind == "coffee_table" and "sofa" in types and "sofa" not in ahead(piece, -0.5):
            found.append(f"{piece['id']} is not before the sofa")
    return found


def box_of(thing):
    sides = [thing["size"]["width"], thing["size"]["depth"]][
        :: -1 if thing.get("rotation") in (90, 270) else 1
    ]
    x, y = thing["position"]["x"], thing["position"]["y"]
    return [
        round(100 * (c + sign * side / 2)) for sign in (-1, 1) for c, side in zip((x, y), sides, strict=True)
    ]


def meet(a, b):
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]


def walkable(taken, entry):
    """By its south-west corner, each place that a square can slide to from the entry."""
    sums = np.pad(taken, (1, 0)).cumsum(axis=0).cumsum(axis=1)
    free = sums[PATH:, PATH:] - sums[:-PATH, PATH:] - sums[PATH:, :-PATH] + sums[:-PATH, :-PATH] == 0
    free = np.pad(free, (0, 1))
    reached, count = np.zeros_like(free), -1
    reached[entry[0] : entry[2] - PATH + 1, entry[1] : entry[3] - PATH + 1] = True
    reached &= free
    while count < (count := reached.sum()):
        for _ in range(2):
            runs = (~free).cumsum().reshape(free.shape)
            reached, free = (np.isin(runs, runs[reached]) & free).T, free.T
    return reached
