"""PASCAL VOC, with Wild Me's viewpoint and annotation-of-interest fields."""

from pathlib import Path
from xml.etree import ElementTree

from trapline_edge.capture.folder import PICTURES
from trapline_edge.errors import TraplineError
from trapline_edge.files import read_text
from trapline_labels.frames import Annotation, LabelledFrame, frame_of, in_shares, truth_of


def read_voc(files: list[Path], folder: Path, root: Path) -> list[LabelledFrame]:
    splits = {
        line.split()[0]: split
        for split in ("train", "val", "test")
        for listing in folder.glob(f"ImageSets/Main/{split}.txt")
        for line in read_text(listing).splitlines()
        if line.strip()
    }
    frames = []
    for file in files:
        try:
            tree = ElementTree.parse(file).getroot()
            annotations = [_annotation(each, tree) for each in tree.findall("object")]
        except (ElementTree.ParseError, ValueError, ZeroDivisionError) as error:
            raise TraplineError(f"{file} is not PASCAL VOC: {error}") from error
        if tree.tag == "annotation":
            picture = _picture(file, (tree.findtext("filename") or "").strip(), root)
            frames.append(frame_of(picture, annotations, split=splits.get(file.stem)))
    return frames


def _annotation(item: ElementTree.Element, tree: ElementTree.Element) -> Annotation:
    box = None
    if item.find("bndbox") is not None:
        sides = ("xmin", "ymin", "xmax", "ymax")
        left, top, right, bottom = (float(item.findtext(f"bndbox/{s}") or "") for s in sides)
        width, height = (float(tree.findtext(f"size/{s}") or "") for s in ("width", "height"))
        box = in_shares(left, top, right - left, bottom - top, (width, height))
    viewpoint = (item.findtext("viewpoint") or item.findtext("pose") or "").strip().lower()
    return Annotation(
        item.findtext("name") or "animal",
        box,
        None if viewpoint in ("", "unspecified") else viewpoint,
        truth_of(item.findtext("interest") or item.findtext("aoi")),
        census=truth_of(item.findtext("census")),
    )


def _picture(file: Path, name: str, root: Path) -> Path:
    suffixes = [each for suffix in sorted(PICTURES) for each in (suffix, suffix.upper())]
    names = [name] * bool(name) + [file.stem + suffix for suffix in suffixes]
    folders = (root / "JPEGImages", file.parent, root / "images", root)
    options = [folder / each for each in names for folder in folders]
    return next((path for path in options if path.is_file()), options[0])
