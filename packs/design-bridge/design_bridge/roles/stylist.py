"""The Style Designer: a colour for each surface, the finishes, and the words for a diffusion model."""

import math
from itertools import permutations

from design_bridge.catalog import MATERIALS, STYLES, listed, spoken
from design_bridge.colours import chroma, difference, lightness, mixed, nearest_name
from design_bridge.documents.pictures import ColorGuidance, Finishes, StyleParams, Surfaces
from design_bridge.documents.requirement import StylePreferences

NEUTRAL = STYLES["minimalist"].surfaces
"""What a style fades to as its strength falls."""
BY_PROMINENCE = ["upholstery", "feature_wall", "accent", "rug", "second_accent", "curtain", "cabinet"]
LARGE = ["wall", "feature_wall", "upholstery", "rug", "curtain", "cabinet"]
NEGATIVE = "cartoon, warped furniture, crooked walls, clutter, people, text, watermark, blurry"


def palette_of(preferences: StylePreferences) -> list[str]:
    """The colours that were asked for, or else the style's main ones."""
    surfaces = STYLES[preferences.primary_style].surfaces
    return preferences.color_palette or [
        surfaces.wall,
        surfaces.feature_wall,
        surfaces.upholstery,
        surfaces.rug,
    ]


def natural_colours(preferences: StylePreferences) -> dict[str, str]:
    """Of the floor, the wood and the materials that were asked for. They suit any palette."""
    surfaces = STYLES[preferences.primary_style].surfaces
    found = {"floor": surfaces.floor, "wood": surfaces.wood}
    for material in preferences.material_preferences:
        found |= MATERIALS[material].surfaces
    return found


def design_style(preferences: StylePreferences, improve: list[str], loras: dict[str, str]) -> StyleParams:
    style, strength, palette = (
        STYLES[preferences.primary_style],
        preferences.style_strength,
        palette_of(preferences),
    )
    surfaces, finishes = dict(style.surfaces), dict(style.finishes)
    if preferences.secondary_style:
        second = STYLES[preferences.secondary_style]
        surfaces |= {
            name: getattr(second.surfaces, name) for name in ("accent", "second_accent", "rug", "metal")
        }
        finishes["rug"] = second.finishes.rug
    surfaces = {
        name: mixed(getattr(NEUTRAL, name), colour, math.sqrt(strength)) for name, colour in surfaces.items()
    }
    if strength < 0.4:
        finishes |= {"feature_wall": "plain", "beams": False}
    for material in preferences.material_preferences:
        finishes |= MATERIALS[material].finishes
    pinned = _assigned(preferences.color_palette, surfaces) | natural_colours(preferences)
    surfaces |= pinned
    loose = [name for name in LARGE if name not in pinned]
    for measure in ["palette"] * bool(preferences.color_palette) + improve:
        _revise(measure, surfaces, finishes, palette, loose)

    words = [style.prompt, f"in {listed([*dict.fromkeys(map(nearest_name, palette))])}"]
    words += (
        [f"touches of {spoken(preferences.secondary_style)} style"] if preferences.secondary_style else []
    )
    words += [*preferences.material_preferences, *(EMPHASIS[measure] for measure in dict.fromkeys(improve))]
    shares = {preferences.secondary_style: strength / 2, preferences.primary_style: strength}
    return StyleParams(
        style_prompt=", ".join(words),
        negative_prompt=NEGATIVE,
        style_strength=strength,
        lora_weights={loras[name]: share for name, share in shares.items() if name and name in loras},
        ip_adapter_images=preferences.reference_images,
        color_guidance=ColorGuidance(palette=palette, surfaces=Surfaces.model_validate(surfaces)),
        finishes=Finishes.model_validate(finishes),
    )


EMPHASIS = {
    "palette": "strict colour scheme",
    "coverage": "colour-matched textiles",
    "variety": "layered patterns",
    "change": "bold accents",
}


def _assigned(palette: list[str], surfaces: dict[str, str]) -> dict[str, str]:
    """The lightest colour goes on the walls if it is pale, and each other where the style has the likest."""
    pinned, rest = {}, list(palette)
    if rest and lightness(lightest := max(rest, key=lightness)) > 75:
        pinned["wall"] = rest.pop(rest.index(lightest))
    rest = rest[: len(BY_PROMINENCE)]
    places = BY_PROMINENCE[: len(rest)]
    costs = {(place, colour): difference(surfaces[place], colour) for place in places for colour in rest}
    best = min(
        permutations(rest), key=lambda order: sum(costs[pair] for pair in zip(places, order, strict=True))
    )
    return pinned | dict(zip(places, best, strict=True))


def _revise(
    measure: str, surfaces: dict[str, str], finishes: dict[str, object], palette: list[str], loose: list[str]
) -> None:
    """Changes the surfaces that nobody chose a colour for, so as to raise one of the evaluator's measures."""
    if measure == "palette":
        for name in loose:
            surfaces[name] = mixed(
                surfaces[name], min(palette, key=lambda c: difference(c, surfaces[name])), 0.6
            )
    elif measure == "coverage":
        rarest = sorted(palette, key=lambda c: sum(difference(c, surfaces[name]) < 10 for name in LARGE))
        for name, colour in zip(
            [n for n in ("rug", "curtain", "cabinet") if n in loose], rarest, strict=False
        ):
            surfaces[name] = colour
    else:
        vivid = surfaces["accent"] if chroma(surfaces["accent"]) > 8 else surfaces["second_accent"]
        for name, share in (("feature_wall", 0.6), ("curtain", 0.55), ("cabinet", 0.3)):
            if name in loose:
                surfaces[name] = mixed(surfaces[name], vivid, share)
        finishes["rug"] = "diamonds" if finishes["rug"] == "plain" else finishes["rug"]
