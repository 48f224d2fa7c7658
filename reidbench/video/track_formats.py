"""Read the tracks that other tools wrote: MOTChallenge, Ultralytics and CVAT."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import dist
from pathlib import Path
from statistics import median
from typing import Literal, NamedTuple
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from reidbench._util.names import listed
from reidbench.data.folders import file_names
from reidbench.data.io.tables import read_lines, read_text
from reidbench.data.problems import first_few
from reidbench.errors import UserError
from reidbench.video.boxes import Box, LeftOut, person_classes, report_left_out, which_class

BoxFormat = Literal["xywh", "corners", "centres"]

_LARGEST_EXACT = 2**53  # past it, two ids could be read as one


@dataclass
class TrackFile:
    """The people's boxes as the file gives them, and an account of the lines that are left out."""

    path: Path
    size: tuple[float, float] | None = None  # of the picture that the boxes refer to, if the format says
    format: BoxFormat | None = None  # what a box's four numbers are, if the file says
    may_be_strided: bool = False  # its frame numbers may count only the frames that a tracker was shown
    problems: list[str] = field(default_factory=list)
    _boxes: dict[tuple[int, int], Box] = field(default_factory=dict)
    _skipped: LeftOut = field(default_factory=lambda: defaultdict(list))

    @property
    def boxes(self) -> list[Box]:
        return sorted(self._boxes.values())

    def add(self, box: Box, where: str) -> None:
        if not all(abs(value) < _LARGEST_EXACT for value in box):
            self.problems.append(f"{where}: the numbers must be finite and below 2^53.")
        elif self._boxes.get(box[:2]) == box:
            self.skip(box.track, "they repeat an earlier line")
        elif self._boxes.setdefault(box[:2], box) != box:
            self.problems.append(f"{where}: track {box.track} has two boxes in frame {box.frame}.")

    def skip(self, track: int, reason: str) -> None:
        self._skipped[reason].append(track)

    def checked(self) -> "TrackFile":
        if self.problems:
            raise UserError(first_few(self.problems))
        if not self._boxes:
            self.report(kept=[])
        return self

    def report(self, kept: Iterable[Box]) -> None:
        """Count what was left out. Raise if nothing is kept."""
        report_left_out(self.path, self._skipped, kept, f"{self.path} has no person boxes.")


def _class_names(*folders: Path) -> list[str]:
    """The class names in a side file, which has one on each line. Empty if there is no such file."""
    for path in (folder / name for folder in folders for name in ("labels.txt", "classes.txt", "obj.names")):
        names = [line.strip() for line in read_lines(path) if line.strip()] if path.is_file() else []
        if names and all(re.search(r"[^\W\d_]", name) for name in names):  # else it is a file of boxes
            return names
    return []


def _named_people(
    path: Path, classes: set[str], given: str | None, names: Sequence[str] = (), first: int = 0
) -> set[str]:
    """Which of the classes are people. Those that are numbers may have `names`, which count from `first`."""
    numbered = {str(number): name for number, name in enumerate(names, first)}
    named = {label: numbered.get(label, label) for label in classes}
    return person_classes(path, named, given) if classes else set()


# MOTChallenge: `frame,id,left,top,width,height,…`, with a line for each box

_UNSTATED, _COCO_PERSON, _MOT_PEDESTRIAN = "-1", "0", "1"
# What a header may call each column, in lower case and without punctuation. Earlier spellings win.
_FRAME, _ID = r"frame\w*|image(id)?", r"(track\w*|obj\w*|target|person)?id|track|identity|\w+id"
_SIZE = (r"w|\w*width", r"h|\w*height")
_BOX_HEADERS: list[tuple[BoxFormat | None, tuple[str, ...]]] = [
    ("corners", ("x1|xmin|xtl|left", "y1|ymin|ytl|top", "x2|xmax|xbr|right", "y2|ymax|ybr|bottom")),
    ("centres", ("cx|xc|xcent(er|re)|cent(er|re)x", "cy|yc|ycent(er|re)|cent(er|re)y", *_SIZE)),
    ("xywh", (r"\w*left\w*|x1|xmin", r"\w*top\w*|y1|ymin", *_SIZE)),
    (None, (r"x|\w+x|x\w+", r"y|\w+y|y\w+", *_SIZE)),
]
_CLASS = r"(class|category|label)name|(obj\w*)?(class|cls|category|label|type)\w*|name"
_FLAG = r"conf\w*|score|flag|mark|valid|notignored"


class _Columns(NamedTuple):
    """Where each value is in a line."""

    box: tuple[int, ...] = (0, 1, 2, 3, 4, 5)  # the frame, the id and the box's four numbers
    label: int | None = None
    flag: int | None = None  # a value of 0 here marks a box to ignore
    named: int = 6  # of the columns that the header names
    format: BoxFormat | None = None


def read_mot(path: Path, person_class: str | None = None) -> TrackFile:
    """Read the people's boxes. A header may name the columns, and `labels.txt` beside it the classes."""
    contents = TrackFile(path)
    lines: dict[str, tuple[Box, str | None]] = {}  # by their place in the file
    columns = _Columns()
    for number, text in enumerate(read_lines(path, contents.problems), 1):
        # With semicolons or tabs, a comma is no separator, so a decimal comma cannot shift the columns.
        separator = next((mark for mark in ";\t," if mark in text), None)
        cells = [cell.strip().strip('"') for cell in text.strip().rstrip(",;").split(separator)]
        header = _header(cells)
        if header and (not lines or header == columns):
            columns = header
        elif any(cells) and not text.startswith("# "):
            where = f"{path.name}, line {number}"
            try:
                lines[where] = _mot_line(cells, columns)
            except ValueError as error:
                contents.problems.append(f"{where}: {error}")
    contents.format = columns.format
    people = _mot_people(path, [(box, label) for box, label in lines.values() if label], person_class)
    for where, (box, label) in lines.items():
        if label is None:
            contents.skip(box.track, "a confidence of 0 marks them as boxes to ignore")
        elif label not in people and label != _UNSTATED:
            contents.skip(box.track, f"their class is not {' or '.join(sorted(people))} (person) or -1")
        elif box.track < 0:
            advice = "Run a tracker first, or leave out --tracks."
            contents.problems.append(f"{where}: id {box.track} marks a detection, with no identity. {advice}")
        else:
            contents.add(box, where)
    return contents.checked()


def _header(cells: list[str]) -> _Columns | None:
    """The columns that a line names, or None if it is not a header."""
    if not cells or cells[0][:1].isdigit():
        return None
    names = [re.sub(r"[\W_]", "", cell[:40].lower()) for cell in cells if cell != "#"]
    for box_format, spellings in _BOX_HEADERS:
        free = dict(enumerate(names))
        frame, label, flag, *box = (_take(free, name) for name in (_FRAME, _CLASS, _FLAG, _ID, *spellings))
        found = tuple(place for place in (frame, *box) if place is not None)
        if len(found) == 6:
            return _Columns(found, label, flag, len(names), box_format)
    return None


def _take(names: dict[int, str], pattern: str) -> int | None:
    """Remove the column that fits the pattern's earliest alternative, and return its place."""
    for spelling in re.split(r"\|(?![^(]*\))", pattern):
        for place, name in names.items():
            if re.fullmatch(spelling, name):
                del names[place]
                return place
    return None


def _mot_line(cells: list[str], columns: _Columns) -> tuple[Box, str | None]:
    """A line's box and class. The class is None if the line marks its box as one to ignore."""
    label_place, flag_place = columns.label, columns.flag
    if columns.named == 6 < len(cells):  # no header names the rest
        # Of ten values, the last three may be a position in the world. After a class, trackers write -1.
        has_class = len(cells) in (8, 9) or any(re.fullmatch(r"-1(\.0*)?", cell) for cell in cells[8:10])
        label_place, flag_place = 7 if has_class else None, 6
    try:
        frame, track, *numbers = (float(cells[place]) for place in columns.box)
        ignored = flag_place is not None and float("".join(cells[flag_place : flag_place + 1]) or 1) == 0
        label = _UNSTATED if label_place is None else _class_of(cells[label_place])
    except (ValueError, IndexError):
        expected = "frame,id,left,top,width,height as numbers with decimal points"
        raise ValueError(f"expected {expected}, not '{' | '.join(cells)[:80]}'.") from None
    if not all(abs(value) < _LARGEST_EXACT for value in (frame, track, *numbers)) or frame % 1 or track % 1:
        raise ValueError("the numbers must be finite and below 2^53, and frame and id whole.")
    return Box(int(frame), int(track), *numbers), None if ignored else label


def _class_of(cell: str) -> str:
    """A class's name, or its number without decimals. A fraction is some other value, and states no class."""
    try:
        number = float(cell)
    except ValueError:
        return cell or _UNSTATED
    return str(int(number)) if number.is_integer() else _UNSTATED


def _mot_people(path: Path, lines: list[tuple[Box, str]], given: str | None) -> set[str]:
    """The classes that are people. MOTChallenge counts classes from 1, so a file with a 0 follows COCO."""
    classes = {label for _, label in lines}
    stated = classes - {_UNSTATED}
    if not stated or not all(label.isdecimal() for label in stated):
        return _named_people(path, stated, given)
    if (names := _class_names(path.parent)) or given is not None:
        return _named_people(path, stated, given, names, first=0 if _COCO_PERSON in stated else 1)
    if _COCO_PERSON in stated:
        is_upright = median(box.height - box.width for box, label in lines if label == _COCO_PERSON) > 0
        if is_upright or _MOT_PEDESTRIAN not in stated:
            return {_COCO_PERSON}
    elif classes & {_MOT_PEDESTRIAN, _UNSTATED}:
        return {_MOT_PEDESTRIAN}
    raise which_class(path, {label: label for label in stated})


# Ultralytics: a file `VIDEO_FRAME.txt` for each frame, with lines of `class SHAPE [conf] [id]`. The shape is
# `cx cy w h`, which keypoints may follow, or else the points of an outline.

_NUMBERED = re.compile(r"(.*)_([0-9]{1,15})")
_NO_TRACK = -1
_LONGEST_BOX_LINE, _LONGEST_TURNED_BOX_LINE = 7, 11
_COCO_POSE_LINES = {5 + 17 * values + extra for values in (2, 3) for extra in range(3)}


def read_ultralytics(
    folder: Path, video: str, frame_names: Sequence[str] = (), person_class: str | None = None
) -> TrackFile:
    """Read the labels of the video with the stem `video`, or of the images with the stems `frame_names`."""
    labels = folder / "labels" if (folder / "labels").is_dir() else folder
    paths = {Path(name).stem: labels / name for name in file_names(labels, (".txt",))}
    of_images = [(number, paths[name]) for number, name in enumerate(frame_names, 1) if name in paths]
    contents = TrackFile(folder, size=(1, 1), format="xywh", may_be_strided=not of_images)
    files = of_images or _files_of_video(labels, paths, video)
    rows = [(frame, *row) for frame, path in files for row in _label_lines(path, contents.problems)]
    lines = [values for _, _, values in rows]
    names = _class_names(labels, labels.parent)
    given = _COCO_PERSON if person_class is None and not names else person_class
    people = _named_people(folder, {f"{values[0]:g}" for values in lines}, given, names)
    are_outlines = _are_outlines(lines)
    for (frame, where, values), track in zip(rows, _track_ids(lines, are_outlines), strict=True):
        place = _place(values[1 : -1 if track >= 0 else None], are_outlines)
        if f"{values[0]:g}" not in people:
            contents.skip(track, f"their class is not {' or '.join(sorted(people))} (person)")
        elif are_outlines and max(place) > 1.5:
            contents.problems.append(f"{where}: expected a box or an outline, in fractions of the frame.")
        elif track < 0:
            contents.skip(track, "they have no track id, which `yolo track` writes and `predict` does not")
        else:
            contents.add(Box(frame, track, *place), where)
    return contents.checked()


def _files_of_video(labels: Path, paths: Mapping[str, Path], video: str) -> list[tuple[int, Path]]:
    by_video = defaultdict(list)
    for stem, path in paths.items():
        if found := _NUMBERED.fullmatch(stem):
            by_video[found[1]].append((int(found[2]), path))
    if not by_video:
        raise UserError(
            f"{labels} has no label files named like {video}_1.txt. Give --tracks a MOTChallenge file, "
            "CVAT's XML, or the folder that `yolo track save_txt=True` wrote."
        )
    if len(by_video) > 1 and video not in by_video:
        raise UserError(f"{labels} has the labels of {listed(by_video)}, and none for {video}.")
    return by_video.get(video) or next(iter(by_video.values()))


def _label_lines(path: Path, problems: list[str]) -> Iterator[tuple[str, list[float]]]:
    for number, line in enumerate(read_lines(path, problems), 1):
        where = f"{path.name}, line {number}"
        try:
            values = [float(cell) for cell in line.split()]
        except ValueError:
            values = []
        if len(values) >= 5 and all(abs(value) < _LARGEST_EXACT for value in values):
            yield where, values
        elif line.strip():
            problems.append(f"{where}: expected `class cx cy w h [conf] id`, not '{line.strip()[:80]}'.")


def _are_outlines(lines: list[list[float]]) -> bool:
    """Whether the lines hold outlines, and not boxes or poses. Nothing in the files states it."""
    lengths = {len(values) for values in lines}
    if max(lengths, default=0) <= _LONGEST_BOX_LINE or lengths <= _COCO_POSE_LINES:
        return False
    if max(lengths) <= _LONGEST_TURNED_BOX_LINE or max(lengths) - min(lengths) > 1:
        return True
    # An outline's second point lies on the way to its third. In a pose, those two numbers are the box's size.
    return median(dist(line[1:3], line[3:5]) - dist(line[1:3], line[5:7]) for line in lines) <= 0


def _track_ids(lines: list[list[float]], are_outlines: bool) -> list[int]:
    """Each line's last value. An object that the tracker has not taken up yet is written without its id."""
    whole = [values for values in lines if values[-1].is_integer()]
    if are_outlines:  # an outline can end in a whole number too, but its line then has the other parity
        parities = Counter(len(values) % 2 for values in whole)
        tracked = {parity for parity, count in parities.items() if count > len(lines) / 2}
        has_room = [len(values) % 2 in tracked for values in lines]
    else:
        longest = max(map(len, lines), default=0)
        has_room = [len(values) == longest > 5 for values in lines]
    lasts = zip((values[-1] for values in lines), has_room, strict=True)
    return [int(last) if room and last.is_integer() else _NO_TRACK for last, room in lasts]


def _place(values: list[float], is_outline: bool) -> tuple[float, float, float, float]:
    """The left, top, width and height of a line's shape, from its values between the class and the id."""
    if is_outline:
        xs, ys = values[:-1:2], values[1::2]  # a value that is left over is the confidence
        return min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)
    x, y, width, height = values[:4]
    return x - width / 2, y - height / 2, width, height


# "CVAT for video": `<track>` elements that hold a `<box>` for each frame, with frames from 0


def read_cvat(path: Path, person_class: str | None = None) -> TrackFile:
    """Read the tracks labelled as people. Their frames are given from 1."""
    try:
        root = ElementTree.fromstring(read_text(path).lstrip(), forbid_dtd=True)
    except DefusedXmlException as error:
        raise UserError(f"{path} has a DOCTYPE, which CVAT does not write. It is unsafe to read.") from error
    except ParseError as error:
        raise UserError(f"{path} is not well-formed XML: {error}. Is it whole?") from error
    tracks = root.findall("track")
    if not tracks:
        raise UserError(f"{path} has no <track> elements. Export it from CVAT as 'CVAT for video'.")
    if len({track.get("task_id") for track in tracks}) > 1:
        raise UserError(f"{path} holds several tasks of a project. Export the task of this video alone.")
    people = _named_people(path, {track.get("label", "") for track in tracks}, person_class)
    contents = TrackFile(path, format="xywh")
    width, height = (root.findtext(f"meta//original_size/{side}", "").strip() for side in ("width", "height"))
    if all(side.isdecimal() and len(side) < 9 and int(side) > 0 for side in (width, height)):
        contents.size = int(width), int(height)
    for track in tracks:
        for shape in track:
            if shape.tag != "attribute" and shape.get("outside") != "1":  # "outside" marks a track's end
                _add_shape(contents, track, shape, people)
    return contents.checked()


def _add_shape(contents: TrackFile, track: Element, shape: Element, people: set[str]) -> None:
    where = f"{contents.path.name}, track {track.get('id')}, frame {shape.get('frame')}"
    try:
        number = int(track.attrib["id"])
        if track.get("label", "") not in people:
            contents.skip(number, f"their label is not {' or '.join(sorted(people))}")
        elif shape.tag != "box" or float(shape.get("rotation", 0)) % 180:
            contents.skip(number, "they are not upright rectangles")
        else:
            left, top, right, bottom = (float(shape.attrib[name]) for name in ("xtl", "ytl", "xbr", "ybr"))
            frame = int(shape.attrib["frame"]) + 1
            contents.add(Box(frame, number, left, top, right - left, bottom - top), where)
    except (KeyError, ValueError):
        contents.problems.append(f"{where}: id, frame, xtl, ytl, xbr and ybr must all be numbers.")
