"""Tracks sources into files. None that fails stops the others."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from gtr_plus.counting.regions import Coordinates, Regions
from gtr_plus.detectors.registry import DetectorOption
from gtr_plus.errors import InputError
from gtr_plus.inference.distributed import join_process_group
from gtr_plus.inference.jobs import Job, Runner, RunStatistics, say
from gtr_plus.inference.loading import ModelOptions
from gtr_plus.inference.pipeline import PathName
from gtr_plus.inference.stride import StrideOption, check_stride
from gtr_plus.inference.writing import RunOptions
from gtr_plus.io.formats.headings import ColumnsOption, parse_columns
from gtr_plus.io.formats.writers import FORMATS
from gtr_plus.io.outputs import plan_outputs, recover_outputs
from gtr_plus.io.preview import require_screen
from gtr_plus.io.sources.addresses import SourceName, read_address, tag_colliding_urls
from gtr_plus.io.sources.opening import read_span
from gtr_plus.utils.checks import Range, check_value


def track_to_files(
    sources: SourceName | Sequence[SourceName],
    output: PathName,
    detector: DetectorOption = None,
    *,
    formats: Sequence[str] = (),
    video: bool = True,
    show: bool = False,
    redo: bool = False,
    lines: Mapping[str, Coordinates] | None = None,
    zones: Mapping[str, Coordinates] | None = None,
    regions: Sequence[Mapping[str, Any]] | None = None,
    split: float | None = None,
    detections: PathName | None = None,
    columns: ColumnsOption = None,
    classes: Sequence[str | int] | str | int | None = None,
    image_size: int | None = None,
    device: str | int | None = None,
    precision: str = "auto",
    tiles: int = 1,
    ignore: Sequence[Coordinates] | None = None,
    anchor: str = "bottom",
    start: float | None = None,
    end: float | None = None,
    stride: StrideOption = 1,
    offline: bool = False,
    fps: float | None = None,
    reconnect: float | None = None,
    weights: PathName | None = None,
    config_file: str | None = None,
    opts: Sequence[str] = (),
    plugins: Sequence[str] = (),
    **settings: Any,
) -> RunStatistics:
    """Write OUTPUT/NAME.txt and OUTPUT/NAME.mp4 for each source, as `gtr-plus track` does.

    Files are tracked in turn, and then all live sources side by side. Progress and errors go to
    standard error. Under `torchrun`, each process takes its share of the sources. The arguments
    that are not listed here are those of `track`.

    Args:
        sources: one or several, each as `track` takes it.
        output: the folder for the results.
        formats: further ones to write, of "csv", "jsonl", "summary" and "cvat".
        video: write the annotated video.
        show: also show it in a window.
        redo: also track the sources that an earlier run finished. With a detector that is
            not given by name, all are tracked anyway.
        lines: to count crossings of, as `TrackCounter` takes them, in every source.
        zones: to count visits to, in the same way.
        regions: for each source, a dict with any further `lines`, `zones` and `ignore` of its own,
            and any other `anchor`.
        split: start new files for a live source after so many seconds.
        config_file: build the model from this Detectron2 config.
        opts: changes to that config, as KEY, VALUE, KEY, VALUE.
        plugins: Detectron2 projects to import, each as MODULE or MODULE:FUNCTION.

    Returns:
        The totals over all processes. A source that fails is listed there, and raises nothing.
    """
    given = [str(sources)] if isinstance(sources, str | int | PathLike) else list(map(str, sources))
    given = tag_colliding_urls(given)
    switches = {"video": video, "show": show, "redo": redo, "offline": offline}
    for name, switch in switches.items():
        check_value(name, switch, bool)
    formats = [
        check_value("formats", name, str, FORMATS)
        for name in ([formats] if isinstance(formats, str) else formats)
    ]
    check_stride(stride)
    if show:
        require_screen()
    for name, value in {"reconnect": reconnect, "split": split}.items():
        if value is not None and not any(map(read_address, given)):
            raise InputError(f"the sources are not live; --{name} is for cameras and streams")
    split = None if split is None else check_value("split", split, float, Range(1))
    if len(given) > 1 and detections and Path(detections).is_file():
        raise InputError("one detection file cannot serve several sources; give its name")
    if regions is not None and len(regions) != len(given):
        raise InputError(f"regions must have a dict for each of the {len(given)} sources")
    common = Regions.from_coordinates(lines, zones, ignore, anchor)
    source_regions = [
        common | Regions.from_coordinates(**{"anchor": anchor, **further})
        for further in regions or [{}] * len(given)
    ]
    outputs = plan_outputs(given, Path(output), [Path(detections)] if detections else [], formats)
    detection = detector, detections or None, classes, image_size, device
    models = ModelOptions(
        *detection,
        weights,
        settings,
        config_file,
        opts,
        plugins,
        precision,
        tiles,
        columns=parse_columns(columns),
        stride=stride,
    )
    options = RunOptions(stride, offline, fps, formats, video, read_span(start, end), split)
    recover_outputs(Path(output))
    with join_process_group() as group:
        runner = Runner(models, options, group, show, redo, reconnect)
        try:
            runner.track_all(group.share(list(map(Job, given, outputs, source_regions))))
        except KeyboardInterrupt:
            _summarise(runner.statistics, len(given))
            raise
        # torchrun ends every process once one fails, so none leaves until all is done and said.
        total = _combine(group.gather(runner.statistics))
        if group.rank == 0:
            _summarise(total, len(given))
        group.wait()
    return total


def _combine(shares: Sequence[RunStatistics]) -> RunStatistics:
    spans = [(s._start, s._start + s.seconds) for s in shares if s._start is not None]
    return RunStatistics(
        frames=sum(share.frames for share in shares),
        seconds=max(end for _, end in spans) - min(spans)[0] if spans else 0.0,
        files=[path for share in shares for path in share.files],
        skipped=sum(share.skipped for share in shares),
        failed={name: error for share in shares for name, error in share.failed.items()},
    )


def _summarise(total: RunStatistics, sources: int) -> None:
    if total.skipped:
        skipped = f"skipped {total.skipped} of {sources} sources, finished earlier"
        say(f"{skipped}; --redo tracks them again")
    if total.failed and sources > 1:
        say(f"failed {len(total.failed)} of {sources} sources: {', '.join(sorted(total.failed))}")
    if total.files:
        rate = total.frames / (total.seconds or 1)
        say(f"{total.frames} frames in {total.seconds:.2f} s, {rate:.1f} fps")
