"""Splits a sequence's labels and results by class."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from gtr_plus.errors import InputError
from gtr_plus.io.formats.mot import NO_ID, BoxRows
from gtr_plus.io.formats.value_columns import fold_class_name
from gtr_plus.tracking.boxes import pairwise_iou

MIN_IOU = 0.5
SAMPLE_FRAMES = 200
MIN_MAPPED_AGREEMENT = 0.6  # of the overlapping boxes, under another numbering of the classes


def split_by_class(
    truth: BoxRows,
    truth_names: Mapping[int, str],
    results: BoxRows,
    result_names: Mapping[int, str],
    result_path: Path,
) -> dict[str, tuple[BoxRows, BoxRows]]:
    """The labels and results of each class. Distractors count as such in every class.

    Classes are matched by name where both sides have names, and else by number. Where none
    matches, the two sides number them differently, and nothing is returned.

    Raises:
        InputError: if some numbers match, but the boxes show that they mean other classes.
    """
    is_by_number = not (truth_names and result_names)
    if is_by_number:
        result_names = truth_names
    results = results[results.ids != NO_ID]
    labelled = _get_class_keys(truth, truth_names)
    reported = _get_class_keys(results, result_names)
    target_keys = np.unique(labelled[truth.targets]).tolist()
    if len(results) and not np.isin(reported, target_keys).any():
        return {}
    if is_by_number:
        _check_numbering(truth[truth.targets], results, result_path)
    return {
        name: (truth[(labelled == name) | ~truth.targets], results[reported == name])
        for name in target_keys
    }


def _check_numbering(truth: BoxRows, results: BoxRows, result_path: Path) -> None:
    """Compare the agreement of equal numbers with that of the best one-to-one mapping."""
    pair_counts = _count_class_pairs(truth, results)
    mapping: dict[int, int] = {}
    for (result_class, truth_class), _ in pair_counts.most_common():
        if result_class not in mapping and truth_class not in mapping.values():
            mapping[result_class] = truth_class
    mapped_count = sum(pair_counts[pair] for pair in mapping.items())
    equal_count = sum(count for (first, second), count in pair_counts.items() if first == second)
    is_shifted = any(
        truth.classes.min() - 1 == number or number == truth.classes.max() + 1 for number in mapping
    ) and {truth_class - number for number, truth_class in mapping.items()} in ({1}, {-1})
    # A tracker that gives every box one class has wrong classes, not another numbering.
    is_remapped = mapped_count > 2 * equal_count and (len(mapping) > 1 or not equal_count)
    if mapped_count >= MIN_MAPPED_AGREEMENT * pair_counts.total() and (is_shifted or is_remapped):
        number, truth_class = next(pair for pair in mapping.items() if pair[0] != pair[1])
        raise InputError(
            f"{result_path} numbers its classes differently from the labels: its class {number} "
            f"lies on their class {truth_class}. Use the same numbers, or name the classes on both "
            "sides, with a class_name column or gt/labels.txt"
        )


def _count_class_pairs(truth: BoxRows, results: BoxRows) -> Counter[tuple[int, int]]:
    """Count each (result's class, label's class) among overlapping boxes, in a sample of frames."""
    frames = np.intersect1d(truth.frames, results.frames)
    pair_counts: Counter[tuple[int, int]] = Counter()
    for frame in frames[:: len(frames) // SAMPLE_FRAMES + 1].tolist():
        targets = truth.at(frame)
        tracks = results.at(frame)
        overlaps = np.nan_to_num(pairwise_iou(tracks.boxes, targets.boxes))
        is_matched = overlaps.max(1) >= MIN_IOU
        truth_classes = targets.classes[overlaps.argmax(1)]
        pairs = np.column_stack([tracks.classes, truth_classes])[is_matched]
        pair_counts.update(map(tuple, pairs.tolist()))
    return pair_counts


def _get_class_keys(rows: BoxRows, names: Mapping[int, str]) -> np.ndarray:
    numbers, indices = np.unique(rows.classes, return_inverse=True)
    keys = [fold_class_name(names.get(number, str(number))) for number in numbers.tolist()]
    return np.array(keys, str)[indices]
