"""Renders an evaluation as one HTML page that needs no other file, and runs no script."""

from base64 import b64encode

import cv2
from jinja2 import Environment, PackageLoader, StrictUndefined

from gtr_plus.errors import InputError
from gtr_plus.evaluation.mistakes import KINDS
from gtr_plus.evaluation.pairing import printable
from gtr_plus.evaluation.pictures import PANEL, draw_findings
from gtr_plus.evaluation.scoring import FORMAT, Evaluation, Finding, Scene
from gtr_plus.evaluation.timeline import Timeline, switch_costs

MAX_TIMELINES = 25
JPEG_QUALITY = 75


def render_report(evaluation: Evaluation, top: int) -> str:
    """Frames that cannot be read add to the evaluation's notes."""
    scenes = evaluation.scenes
    worst, pictures = _worst_mistakes(evaluation, top)
    troubled = sorted(scenes, key=lambda scene: -switch_costs(scene).total())[:MAX_TIMELINES]
    templates = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template("report.html").render(
        format=FORMAT,
        evaluation=evaluation,
        runs=list(evaluation.runs),
        scenes=scenes,
        kinds=KINDS,
        timelines=list(map(Timeline, troubled)),
        worst=worst,
        pictures=pictures,
        panel=PANEL,
    )


def _worst_mistakes(
    evaluation: Evaluation, top: int
) -> tuple[dict[str, dict[str, list[Finding]]], dict[Finding, str]]:
    """By group and run: the costliest, and the costliest where there are frames; and pictures."""
    filmed = [scene for scene in evaluation.scenes if _has_frames(scene, evaluation.notes)]
    worst: dict[str, dict[str, list[Finding]]] = {"switches": {}, "false": {}}
    to_draw = []
    for run in evaluation.runs:
        findings = evaluation.findings(run)
        false = [finding for finding in findings if finding.mistake.kind == "false"]
        for group, own in (("switches", _distinct_switches(findings)), ("false", false)):
            drawn = [finding for finding in own if finding.scene in filmed][:top]
            worst[group][run] = list(dict.fromkeys(own[:top] + drawn))
            to_draw += drawn
    pictures = {}
    for scene in filmed:
        try:
            for finding, strip in draw_findings(scene, to_draw).items():
                jpeg = cv2.imencode(".jpg", strip, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1]
                pictures[finding] = b64encode(jpeg.tobytes()).decode()
        except InputError as error:
            evaluation.notes.append(_no_pictures(scene, error))
    return worst, pictures


def _distinct_switches(findings: list[Finding]) -> list[Finding]:
    """An object that flits between two tracks would fill the list."""
    firsts: dict[object, Finding] = {}
    for finding in findings:
        if (person := finding.mistake.object_id) is not None:
            firsts.setdefault(
                (finding.scene, person, frozenset(finding.mistake.track_ids)), finding
            )
    return list(firsts.values())


def _has_frames(scene: Scene, notes: list[str]) -> bool:
    try:
        return scene.sequence.frames is not None
    except InputError as error:
        notes.append(_no_pictures(scene, error))
        return False


def _no_pictures(scene: Scene, error: InputError) -> str:
    return f"{scene.name} has no pictures: {printable(str(error))}."
