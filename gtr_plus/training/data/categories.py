"""Carries classes between the vocabularies of COCO, LVIS v1 and TAO."""

from collections.abc import Mapping, Sequence
from functools import cache

from detectron2.data.datasets.lvis_v1_categories import LVIS_CATEGORIES

from gtr_plus.training.data.records import Json

# COCO's other names are LVIS's too.
COCO_TO_LVIS = {
    "bus": "bus_(vehicle)",
    "car": "car_(automobile)",
    "cell_phone": "cellular_telephone",
    "couch": "sofa",
    "donut": "doughnut",
    "fire_hydrant": "fireplug",
    "hair_drier": "hair_dryer",
    "keyboard": "computer_keyboard",
    "laptop": "laptop_computer",
    "microwave": "microwave_oven",
    "mouse": "mouse_(computer_equipment)",
    "orange": "orange_(fruit)",
    "potted_plant": "flowerpot",
    "remote": "remote_control",
    "skis": "ski",
    "sports_ball": "ball",
    "tie": "necktie",
    "train": "train_(railroad_vehicle)",
    "tv": "television_set",
    "wine_glass": "wineglass",
}


@cache
def _lvis_synsets() -> dict[str, str]:
    by_synonym = {c["synonyms"][0].casefold(): c["synset"] for c in LVIS_CATEGORIES}
    return by_synonym | {c["name"].casefold(): c["synset"] for c in LVIS_CATEGORIES}


def _meaning(name: str) -> str:
    """The WordNet synset of a class that LVIS v1 knows; otherwise just its name."""
    plain = name.casefold().replace(" ", "_")
    return _lvis_synsets().get(COCO_TO_LVIS.get(plain, plain), plain)


def map_classes(names: Mapping[int, str], others: Sequence[str]) -> dict[int, int]:
    """Each class's place among `others`, for those that have one."""
    places = {_meaning(name): place for place, name in enumerate(others)}
    return {label: places[_meaning(n)] for label, n in names.items() if _meaning(n) in places}


def map_to_tao(names: Mapping[int, str], categories: Sequence[Json]) -> dict[int, int]:
    """Each class's TAO category id. TAO has LVIS v0.5's names and ids, so only synsets compare:
    its "baby" is any person.
    """
    ids = {c["name"].casefold(): c["id"] for c in categories} | {
        c["synset"]: c["id"] for c in categories
    }
    return {label: ids[_meaning(name)] for label, name in names.items() if _meaning(name) in ids}
