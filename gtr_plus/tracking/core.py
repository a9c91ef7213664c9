"""One step of tracking: `prepare`, then the model, then `commit`.

`Tracker` does the three in turn. Training steps many cores together, with one call to the model.
"""

from typing import NamedTuple

import numpy as np

from gtr_plus.errors import InputError
from gtr_plus.modeling.graph import Graph, Prediction, apply_deltas
from gtr_plus.modeling.schema import PAIR
from gtr_plus.settings import ModelSettings, TrackerSettings
from gtr_plus.tracking.appearance.base import Appearance, View
from gtr_plus.tracking.appearance.colour import ColourAppearance
from gtr_plus.tracking.appearance.embeddings import (
    compare_embeddings,
    propose_by_embeddings,
    remember_embeddings,
)
from gtr_plus.tracking.appearance.roi import RoiAppearance
from gtr_plus.tracking.association.assignment import match_pairs
from gtr_plus.tracking.association.candidates import (
    Candidates,
    gate_detections,
    list_candidates,
    reach_far,
)
from gtr_plus.tracking.association.exits import filter_returns
from gtr_plus.tracking.association.injection import choose_injections
from gtr_plus.tracking.association.rules import (
    add_point_likelihoods,
    adjust_affinities,
    note_switches,
)
from gtr_plus.tracking.association.surroundings import measure_surroundings
from gtr_plus.tracking.features.assembly import FrameContext, build_graph
from gtr_plus.tracking.inputs import Detections
from gtr_plus.tracking.motion.camera import NO_MOVE, CameraMove
from gtr_plus.tracking.motion.hypotheses import motion_hypotheses, predict_boxes
from gtr_plus.tracking.motion.prediction import advance, follow_camera, rescale, set_sides
from gtr_plus.tracking.postprocess.acceptance import accept_boxes, find_unsupported_proposals
from gtr_plus.tracking.postprocess.confirmation import confirm, on_usual_scale
from gtr_plus.tracking.postprocess.trust import (
    find_trusted_boxes,
    find_trusted_tracks,
    get_trusted_scores,
)
from gtr_plus.tracking.results import NO_IDS, Tracks
from gtr_plus.tracking.state.scene import blank_scene, note_matches, note_returns, note_scores
from gtr_plus.tracking.state.table import append_rows, empty_table, forget_before, select_rows
from gtr_plus.tracking.state.updates import Observations, keep_answers, observe

TIME_TOLERANCE = 2e-3  # seconds; timestamps rounded to milliseconds must not move a limit
TENTATIVE_MISSES = 3  # a track that is not established ends after more than this in a row
MAX_CLASSES = 20_000
MAX_REMEMBERED = 64  # tracks past `max_lost_seconds`; the longest lost end first
WORTH_REMEMBERING = 0.15  # seconds of clear view
MIN_EMBEDDING_USEFULNESS = 0.5  # the first embedding input of a pair, at a separation of 1
NO_EMBEDDINGS = np.zeros((0, 0), np.float32)


class FrameInput(NamedTuple):
    """A frame's input, checked."""

    detections: Detections
    now: float
    step_seconds: float  # since the previous frame
    camera: CameraMove = NO_MOVE
    frame_size: tuple[float, float] | None = None
    picture: np.ndarray | None = None
    point_side: float = 0.0  # of the squares that stand for points; 0 for real boxes


class Step(NamedTuple):
    """A frame on its way to the model."""

    detections: Detections
    context: FrameContext
    hypotheses: np.ndarray  # (T, HYPOTHESES, 4)
    candidates: Candidates
    surroundings: np.ndarray  # of the candidates, as are the descriptors
    descriptors: np.ndarray | None
    graph: Graph[np.ndarray]


class Outcome(NamedTuple):
    """Every box that a frame gave a track. Those that are accepted and confirmed are reported."""

    tracks: Tracks  # ids are 0 where a track has never been reported
    keys: np.ndarray  # (n,), name the tracks even then
    accepted: np.ndarray  # (n,): the model accepts the box
    confirmed: np.ndarray  # (n,): the detector has believed in the track
    affinities: np.ndarray  # (n,): 1 at a birth or a proposal
    pairs: np.ndarray  # (n,): the graph's pair, or -1 at a birth
    candidates: np.ndarray  # (n,): the graph's candidate


class Assignment(NamedTuple):
    """Boxes that are given to tracks, a row each."""

    tracks: np.ndarray  # rows of the table
    candidates: np.ndarray
    pairs: np.ndarray  # -1 at a birth
    boxes: np.ndarray  # refined
    confidences: np.ndarray
    affinities: np.ndarray


def choose_appearance(
    model: ModelSettings, settings: TrackerSettings, map_shape: tuple[int, ...]
) -> Appearance:
    if model.appearance_channels:
        return RoiAppearance(map_shape)
    return ColourAppearance(map_shape) if settings.pixels else Appearance(map_shape)


class TrackerCore:
    """All of a tracker's state, and the rules that change it.

    It never looks inside tokens or RoI features, so training can store row numbers in their place.
    `row_shapes` are then the shapes of one token and of one feature.
    """

    def __init__(
        self,
        model: ModelSettings,
        settings: TrackerSettings,
        row_shapes: tuple[int, tuple[int, ...]] | None = None,
    ) -> None:
        self.model, self.settings = model, settings
        channels, map_shape = row_shapes or (model.channels, model.appearance_shape)
        self.appearance = choose_appearance(model, settings, map_shape)
        self.table = empty_table(
            settings.window, channels, self.appearance.memory_shape, model.queries
        )
        self.trusted_scores = get_trusted_scores(model, settings)
        self.scene = blank_scene()
        self.class_columns: dict[int, int] = {}  # each class's label: its column of `class_scores`
        self.now = 0.0
        self.frame_size: tuple[float, float] | None = None  # the latest that was known
        self.frame = self.last_key = self.last_id = 0
        self._ended = NO_IDS  # in this frame

    def prepare(self, given: FrameInput) -> Step:
        """Move the tracks to the frame's time, and pair them with its detections."""
        detections, view = given.detections, View(given.picture, given.frame_size)
        self._fit_embeddings(embeddings := detections.embeddings)
        labels = self._labels(detections.classes)
        context = self._move_to(given)
        table, scene, appearance = self.table, self.scene, self.appearance

        predicted = predict_boxes(table)
        since = self._lost_limit() if self.model.geometry else None
        gated = gate_detections(table, predicted, detections.boxes, labels, since)
        if self.model.geometry and self.settings.reach:
            gated = reach_far(table, gated, detections.boxes, self.now, self.settings.reach)
        hypotheses = motion_hypotheses(table, predicted, detections.boxes, gated.best, self.now)
        paired = gated.nearest
        if (descriptors := appearance.extract(detections, view)) is not None:
            appearance.adapt_to_lighting(table, gated, detections.boxes, descriptors)
            paired = np.hstack([paired, appearance.propose(table, scene, gated, descriptors)])
        if embeddings is not None:
            proposed = propose_by_embeddings(table, scene, gated, paired, embeddings)
            paired = np.hstack([paired, proposed])
        injects = choose_injections(
            table, hypotheses, detections, gated.best, self.now, self.settings
        )
        scores = on_usual_scale(detections.scores, self.settings.conf * self.model.geometry)
        candidates = list_candidates(hypotheses, gated, detections.boxes, scores, paired, injects)
        if descriptors is not None:
            descriptors = appearance.extend(table, candidates, descriptors, view)

        note_scores(scene, scores)
        surroundings = measure_surroundings(candidates, scene)
        comparison = appearance.compare(table, scene, candidates, descriptors)
        vectors = NO_EMBEDDINGS if embeddings is None else embeddings
        cosines = compare_embeddings(table, scene, candidates, vectors)
        parts = table, scene, hypotheses, candidates, surroundings, comparison, cosines
        graph = build_graph(*parts, context, self.model, self.settings)
        return Step(detections, context, hypotheses, candidates, surroundings, descriptors, graph)

    def commit(
        self, step: Step, prediction: Prediction[np.ndarray], matches: np.ndarray | None = None
    ) -> Outcome:
        """Assign, start and update tracks as the model advises. `matches` dictates the pairs."""
        candidates, settings = step.candidates, self.settings
        if matches is None:
            affinities = prediction.affinities
            if step.context.points:
                affinities = add_point_likelihoods(affinities, step.graph.pairs)
            scores = adjust_affinities(affinities, self.table, candidates, self.model, settings)
            pairs = candidates.pair_track, candidates.pair_candidate
            matches = match_pairs(*pairs, scores, settings.match_threshold)
            matches = self._drop_returns(step, matches)
        track_of = np.full(candidates.detections, -1)
        track_of[candidates.pair_candidate[matches]] = candidates.pair_track[matches]
        state, context = (self.scene, self.table, step.hypotheses, candidates.boxes), step.context
        note_matches(*state, candidates.scores, step.surroundings, track_of)
        note_returns(*state, track_of, context.frame_size, context.now, context.step_seconds)
        note_switches(self.table, candidates, matches)

        unmatched = np.ones(len(step.hypotheses), bool)
        unmatched[candidates.pair_track[matches]] = False
        proposals = np.flatnonzero(~step.graph.pair_detected & unmatched[candidates.pair_track])
        detected = _join(
            self._start_tracks(step, prediction, track_of < 0), _follow(step, prediction, matches)
        )
        coasting = _follow(step, prediction, proposals)._replace(affinities=np.ones(len(proposals)))
        self._observe(step, prediction, detected)
        return self._report(step, _join(detected, coasting))

    def _drop_returns(self, step: Step, matches: np.ndarray) -> np.ndarray:
        """Return `matches` without those that the exit rule takes for arrivals."""
        size, seconds = step.context.frame_size, self.settings.exit_seconds
        if not (self.model.geometry and seconds and size[0]):
            return matches
        embedded = step.graph.pairs[matches, PAIR.embedding.start] > MIN_EMBEDDING_USEFULNESS
        state = self.table, self.scene, step.candidates
        return matches[
            filter_returns(*state, matches, embedded, size, self.frame, self.now - seconds)
        ]

    def _move_to(self, given: FrameInput) -> FrameContext:
        self.now, self.frame = given.now, self.frame + 1
        self._end_lost_tracks(given.camera.cut)
        old, new = self.frame_size, given.frame_size
        if old and new and old != new:
            rescale(self.table, new[0] / old[0], new[1] / old[1])
        self.frame_size = new or old
        motion = given.camera.motion if self.settings.camera_compensation else None
        if motion is not None:
            follow_camera(self.table, motion)
        advance(self.table, given.step_seconds)
        if points := given.point_side > 0:
            set_sides(self.table, given.point_side)
        size = (float(new[0]), float(new[1])) if new else (0.0, 0.0)
        return FrameContext(
            self.frame, self.now, given.step_seconds, size, motion is not None, points
        )

    def _lost_limit(self) -> float:
        return self.now - self.settings.max_lost_seconds - TIME_TOLERANCE

    def _end_lost_tracks(self, cut: bool) -> None:
        """At a cut to another scene, all end."""
        stats, last_seen = self.table.stats, self.table.history["time"][:, 0]
        if self.model.full_window:
            forget_before(self.table, self.frame - self.settings.window + 1)
        alive = (last_seen >= self._lost_limit()) & (stats["remembered"] > 0) & ~stats["replaced"]
        if not alive.all():
            seen = np.maximum(stats["clear_seconds"], stats["embedded_seconds"])
            known = ~alive & (seen >= WORTH_REMEMBERING) & ~stats["replaced"]
            known &= self.now - last_seen <= self.settings.memory_seconds + TIME_TOLERANCE
            rows = np.flatnonzero(known)
            alive[rows[last_seen[rows].argsort(kind="stable")[-MAX_REMEMBERED:]]] = True
        alive &= stats["established"] | (stats["misses"] <= TENTATIVE_MISSES)
        self._ended = NO_IDS
        if cut or not alive.all():
            self._ended = stats["id"][(~alive | cut) & (stats["id"] > 0)]
            self.table = select_rows(self.table, alive & (not cut))

    def _fit_embeddings(self, embeddings: np.ndarray | None) -> None:
        """The first that are given fix their length."""
        tracks, views, length = self.table.embeddings.shape
        if embeddings is not None and not length:
            blank = np.zeros((tracks, views, embeddings.shape[1]), np.float32)
            self.table = self.table._replace(embeddings=blank)

    def _labels(self, classes: np.ndarray) -> np.ndarray:
        """The columns of `class_scores` for these classes. A new class adds a column."""
        columns, names = self.class_columns, classes.tolist()
        if columns.keys() >= set(names):
            return np.array([columns[name] for name in names], np.int64)
        if len(columns) + len(set(names).difference(columns)) > MAX_CLASSES:
            raise InputError(f"classes may take at most {MAX_CLASSES} different values in a video")
        labels = [columns.setdefault(name, len(columns)) for name in names]
        missing = len(columns) - self.table.class_scores.shape[1]
        if missing > 0:
            wider = np.pad(self.table.class_scores, ((0, 0), (0, missing)))
            self.table = self.table._replace(class_scores=wider)
        return np.array(labels, np.int64)

    def _start_tracks(
        self, step: Step, prediction: Prediction[np.ndarray], free: np.ndarray
    ) -> Assignment:
        """From those of the `free` detections that the model takes for new objects."""
        confidences = _sigmoid(prediction.birth_logits[: len(free)])
        scores = step.candidates.scores[: len(free)]
        crowding = step.surroundings["crowding"][: len(free)].copy()  # one layout, so one kernel
        trusted = find_trusted_boxes(scores, crowding, confidences, self.trusted_scores)
        rows = np.flatnonzero(free & (trusted | (confidences > self.settings.start_threshold)))
        first, count = len(self.table.stats), len(rows)
        if count:
            self.table = append_rows(self.table, count)
            self.table.stats["key"][first:] = self.last_key + 1 + np.arange(count)
            self.last_key += count
        tracks, boxes = np.arange(first, first + count), step.candidates.boxes[rows]
        return Assignment(
            tracks, rows, np.full(count, -1), boxes, confidences[rows], np.ones(count)
        )

    def _observe(
        self, step: Step, prediction: Prediction[np.ndarray], detected: Assignment
    ) -> None:
        """Only detections come here: a proposal never updates the filter that produced it."""
        candidates, rows = step.candidates, detected.candidates
        observations = Observations(
            tracks=detected.tracks,
            boxes=candidates.boxes[rows],
            scores=candidates.scores[rows],
            labels=candidates.labels[rows],
            confidences=detected.confidences,
            affinities=detected.affinities,
            occlusion=step.surroundings["occlusion"][rows],
            crowding=step.surroundings["crowding"][rows],
            tokens=prediction.tokens[rows],
        )
        observe(
            self.table,
            observations,
            step.hypotheses,
            self.now,
            self.frame,
            self.settings.predictor_score,
        )
        if step.descriptors is not None:
            self.appearance.remember(
                self.table, self.scene, detected.tracks, step.descriptors[rows]
            )
        if (embeddings := step.detections.embeddings) is not None:
            remember_embeddings(self.table, self.scene, detected.tracks, embeddings[rows])

    def _report(self, step: Step, assigned: Assignment) -> Outcome:
        table, settings = self.table, self.settings
        tracks, rows, pairs, boxes, confidences, affinities = assigned
        detected = rows < step.candidates.detections
        limits = settings.report_threshold, settings.report_margin * self.model.geometry
        acceptance = accept_boxes(
            table, tracks, confidences, affinities, detected, self.now, *limits
        )
        evidence = step.candidates.scores[rows], step.surroundings["crowding"][rows], confidences
        trusted = find_trusted_tracks(table, tracks, *evidence, self.trusted_scores)
        acceptance.accepted[trusted] = True
        keep_answers(table, tracks, boxes, confidences, *acceptance)
        index, scores = np.full(len(rows), -1), np.full(len(rows), np.nan)
        index[detected] = step.detections.rows[rows[detected]]
        scores[detected] = step.detections.scores[rows[detected]]
        confirm(table, tracks[detected], scores[detected], settings.conf)

        stats = table.stats
        # The model's inputs keep its own answer, so that this filter changes only the output.
        threshold = settings.proposal_threshold * self.model.geometry
        unsupported = find_unsupported_proposals(table, self.scene, tracks, confidences, threshold)
        accepted, confirmed = acceptance.accepted & ~unsupported, stats["confirmed"][tracks]
        new = tracks[accepted & confirmed & (stats["id"][tracks] == 0)]
        stats["id"][new] = self.last_id + 1 + np.arange(len(new))
        self.last_id += len(new)

        classes = np.array(list(self.class_columns), np.int64)[table.class_scores[tracks].argmax(1)]
        columns = stats["id"][tracks], boxes, confidences, classes, index, scores
        result = Tracks(*columns, started=stats["id"][new], ended=self._ended)
        return Outcome(result, stats["key"][tracks], accepted, confirmed, affinities, pairs, rows)


def _follow(step: Step, prediction: Prediction[np.ndarray], pairs: np.ndarray) -> Assignment:
    """Give the track of each of these pairs its candidate."""
    tracks, rows = step.candidates.pair_track[pairs], step.candidates.pair_candidate[pairs]
    boxes = apply_deltas(step.candidates.boxes[rows], prediction.box_deltas[pairs])
    confidences = _sigmoid(prediction.confidence_logits[pairs])
    return Assignment(tracks, rows, pairs, boxes, confidences, prediction.affinities[pairs])


def _join(first: Assignment, second: Assignment) -> Assignment:
    return Assignment(*map(np.concatenate, zip(first, second, strict=True)))


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    """SciPy's would double the time to the first update, by its import."""
    return 0.5 + 0.5 * np.tanh(logits / 2)
