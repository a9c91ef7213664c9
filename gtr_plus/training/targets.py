"""Says what the model should have answered, for tracks that the model itself built.

A track belongs to the identity that dominates its recent boxes, not to that of its latest box.
After a swap, the right answer is therefore to swap back.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from gtr_plus.io.formats.mot import BoxRows
from gtr_plus.tracking.association.assignment import match_matrix, match_pairs
from gtr_plus.tracking.boxes import pairwise_iou
from gtr_plus.tracking.core import Outcome, Step
from gtr_plus.tracking.motion.kalman import LOW_NOISE
from gtr_plus.tracking.state.table import TrackTable

VOTE_MEMORY, UNSEEN_VOTE_MEMORY = 0.96, 0.99  # a frame, with a detection and without
SHOWS_IOU, NEAR_IOU, FOLLOWS_IOU = 0.35, 0.2, 0.4
SENIORITY = 0.3
UNLABELLED_WEIGHT = 0.25
NEW_ID_TARGET = 0.5  # of a new id on an object that has one: the old track may yet return


class Targets[Array: (np.ndarray, Tensor)](NamedTuple):
    matches: Array  # (P,), true for the pairs that belong together
    track_weights: Array  # (T,)
    candidate_weights: Array  # (N,)
    boxes: Array  # (N, 4), the candidates
    # For each pair, then for each candidate as a birth:
    true_boxes: Array  # (P + N, 4)
    confidence_targets: Array  # (P + N,), for a perfect box; 0 where there is none
    loss_mask: Array  # (P + N,), true where the tracker had to decide, and no distractor is shown


def join_targets(targets: Sequence[Targets[np.ndarray]]) -> Targets[np.ndarray]:
    """In step with `join_graphs`: all the pairs come before all the births."""
    fields = [np.concatenate(parts) for parts in zip(*targets, strict=True)]
    is_birth = np.concatenate(
        [np.arange(len(t.confidence_targets)) >= len(t.matches) for t in targets]
    )
    order = is_birth.argsort(kind="stable")
    fields[-3:] = [field[order] for field in fields[-3:]]
    return Targets(*fields)


class Answer(NamedTuple):
    """Who is who in a frame, before the tracker decides. Identities are columns of the votes."""

    truth: BoxRows
    columns: np.ndarray  # the identity of each true box
    overlaps: np.ndarray  # of each candidate with each true box
    shows: np.ndarray  # (N,), each candidate's identity, or -1
    owns: np.ndarray  # (T,), each track's
    named: np.ndarray  # (T,), whether it has been reported
    matches: np.ndarray  # (P,)


class TargetAssigner:
    """Follows one clip."""

    def __init__(self, truth: BoxRows) -> None:
        self.identities = np.unique(truth.ids)
        # A row for each track key. The last column counts boxes that showed nobody.
        self.votes = np.zeros((256, len(self.identities) + 1))
        self.totals = np.zeros_like(self.votes)  # the same, never fading

    def answer(self, truth: BoxRows, table: TrackTable, step: Step) -> Answer:
        """Call it, and then `label`, once a frame and in order."""
        candidates, columns = step.candidates, self.identities.searchsorted(truth.ids)
        overlaps = pairwise_iou(candidates.boxes, truth.boxes)
        # Of two people in one place, a detector has seen the visible one.
        likely = overlaps[: candidates.detections] * (0.8 + 0.2 * truth.visibility)
        shows = np.full(len(candidates.boxes), -1)
        rows, people = match_matrix(likely, SHOWS_IOU)
        shows[rows] = columns[people]

        track, row, owns = (
            candidates.pair_track,
            candidates.pair_candidate,
            self._owners(table.stats["key"]),
        )
        matches = (owns[track] == shows[row]) & (owns[track] >= 0)
        owned = np.zeros(len(self.identities) + 1, bool)
        owned[owns[owns >= 0]] = True
        # The rest may be unlabelled objects. Nothing says who is who, so overlap decides.
        free = (owns[track] < 0) & ~owned[shows[row]] & step.graph.pair_detected
        follows = pairwise_iou(
            np.ascontiguousarray(step.hypotheses[:, LOW_NOISE]), candidates.boxes
        )
        matches[match_pairs(track, row, follows[track, row] * free, FOLLOWS_IOU)] = True
        return Answer(
            truth, columns, overlaps, shows, owns, table.stats["established"].copy(), matches
        )

    def label(self, answer: Answer, step: Step, outcome: Outcome) -> Targets[np.ndarray]:
        self._vote(outcome, answer.shows)
        return Targets(
            answer.matches,
            np.where(answer.owns >= 0, 1, UNLABELLED_WEIGHT).astype(np.float32),
            np.where(answer.shows >= 0, 1, UNLABELLED_WEIGHT).astype(np.float32),
            step.candidates.boxes.astype(np.float32),
            *self._confidence_targets(answer, step, outcome),
        )

    def _owners(self, keys: np.ndarray) -> np.ndarray:
        """Each track's identity, or -1. No two tracks share one."""
        votes = self.votes[keys]
        claims = votes[:, :-1] * (votes[:, :-1] >= 0.4 * votes.max(1, keepdims=True, initial=0))
        # Of two tracks on one object the longer one keeps it, or the answer would dither.
        claims *= self.totals[keys, :-1] ** SENIORITY
        owns = np.full(len(keys), -1)
        tracks, identities = match_matrix(claims, 0.05)
        owns[tracks] = identities
        return owns

    def _confidence_targets(
        self, answer: Answer, step: Step, outcome: Outcome
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Give each true box to one of the boxes that could be reported."""
        truth, columns, overlaps, shows, owns, named, _ = answer
        candidates, pairs = step.candidates, outcome.pairs[outcome.pairs >= 0]
        unmatched = np.arange(len(candidates.boxes)) < candidates.detections
        unmatched[candidates.pair_candidate[pairs]] = False
        births = np.flatnonzero(unmatched)
        slots = np.concatenate([pairs, len(candidates.pair_track) + births])
        rows = np.concatenate([candidates.pair_candidate[pairs], births])
        tracks = candidates.pair_track[pairs]
        is_owner = np.append(owns[tracks], np.full(len(births), -1))[:, None] == columns
        is_shown = shows[rows, None] == columns
        near = overlaps[rows] * (overlaps[rows] > NEAR_IOU)
        claims = (near + 0.2 * is_owner * (near > 0) + 0.1 * is_shown) * (is_owner | is_shown)
        winners, people = match_matrix(claims, 0)

        new_id_targets = np.ones(len(self.identities) + 1)
        new_id_targets[owns[named]] = NEW_ID_TARGET
        nameless = np.append(~named[tracks], np.ones(len(births), bool))[winners]
        size = len(candidates.pair_track) + len(candidates.boxes)
        true_boxes, confidence_targets = np.zeros((size, 4), np.float32), np.zeros(size, np.float32)
        loss_mask = np.zeros(size, bool)
        true_boxes[slots[winners]] = truth.boxes[people]
        confidence_targets[slots[winners]] = np.where(nameless, new_id_targets[columns[people]], 1)
        loss_mask[slots] = True
        loss_mask[slots[winners]] = truth.scores[people] > 0
        return true_boxes, confidence_targets, loss_mask

    def _vote(self, outcome: Outcome, shows: np.ndarray) -> None:
        seen = outcome.tracks.detection_index >= 0
        keys = outcome.keys[seen]
        while keys.max(initial=0) >= len(self.votes):
            more = (0, len(self.votes)), (0, 0)
            self.votes, self.totals = np.pad(self.votes, more), np.pad(self.totals, more)
        self.votes *= UNSEEN_VOTE_MEMORY
        self.votes[keys] *= VOTE_MEMORY / UNSEEN_VOTE_MEMORY
        for tally in (self.votes, self.totals):
            tally[keys, shows[outcome.candidates[seen]]] += 1
