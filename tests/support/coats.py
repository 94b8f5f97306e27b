"""Made-up animals, each with spots of its own."""

import io
from functools import cache

import cv2
import numpy as np
from PIL import ExifTags, Image

from support.toys import paint
from trapline_station.identity.catalogue import Catalogue
from trapline_station.identity.marks import find_marks
from trapline_station.identity.subjects import Subject, Tags

SIZE = (330, 230)


def spots(seed, size=SIZE, grain=4):
    """True on about a third of it."""
    noise = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=size[::-1]), (0, 0), grain)
    return noise > 0.4 * noise.std()


def photo(individual, view=0, ground=None):
    """A crop, from another angle and in another light for each view. `ground` seeds scenery."""
    rng = np.random.default_rng([individual, view])
    coat = np.where(spots(individual), 40, 200).astype(np.uint8)
    body = cv2.ellipse(np.zeros_like(coat), (165, 108), (125, 80), 0, 0, 360, 255, -1)
    pose = cv2.getRotationMatrix2D((165, 115), rng.uniform(-7, 7), rng.uniform(0.9, 1.05))
    pose[0, 1] += rng.uniform(-0.05, 0.05)
    coat, body = (cv2.warpAffine(each, pose, SIZE) for each in (coat, body))
    behind = 110 if ground is None else np.where(spots(10_000 + ground, grain=3), 30, 220)
    grey = np.where(body > 127, coat, behind) * rng.uniform(0.7, 1) + rng.normal(0, 3, coat.shape)
    return np.dstack([grey.clip(0, 255).astype(np.uint8)] * 3)


@cache
def doubtful(individual):
    """Another animal, with just so much of this one's coat that the verifier cannot decide."""
    for share in np.arange(0.2, 0.9, 0.01):
        mixed = (share * photo(individual) + (1 - share) * photo(1000 + individual, 1)).astype("u1")
        subjects = [
            subject(np.asarray(Image.open(io.BytesIO(as_jpeg(each)))))
            for each in (photo(individual), mixed)
        ]
        evidence = [*enrolled(subjects).evidence.values()]
        if evidence and -1.8 < evidence[0].by_marks < -0.2:
            return mixed
    raise AssertionError("no such coat was found")


def as_jpeg(pixels, day=None):
    exif = Image.Exif()
    if day:
        exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: f"2026:05:{day:02} 12:00:00"}
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=95, exif=exif)
    return file.getvalue()


def subject(pixels, mask=None, embedding=None, **tags):
    return Subject(Tags(**tags), find_marks(pixels, mask), embedding)


def enrolled(subjects):
    catalogue = Catalogue(lambda view: subjects[view - 1])
    for view in range(1, len(subjects) + 1):
        catalogue.enrol(view)
    return catalogue


def individuals(subjects):
    roster = enrolled(subjects).curation.roster
    return [roster.individual(view) for view in range(1, len(subjects) + 1)]


def paint_coats(path, coats, second):
    """A frame for the toy bundle, with a fox of each coat in its column."""
    with Image.open(paint(path, {}, second, scale=16, ground=0)) as frame:
        pixels, exif = np.array(frame), frame.getexif()
    for column, coat in coats.items():
        pale = coat[44:172, 100:228, :1] > 100
        pixels[384:512, column * 128 :][:, :128] = np.where(pale, (255, 0, 140), (130, 0, 0))
    Image.fromarray(pixels).save(path, quality=95, subsampling=0, exif=exif)
