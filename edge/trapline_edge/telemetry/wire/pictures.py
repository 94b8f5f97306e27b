"""The bytes of requests, of pictures, and of the parts that long messages travel in."""

from trapline_edge.telemetry.messages import Form, Mark, Outcome, Part, Photo, Request, Study, Wish
from trapline_edge.telemetry.wire import fields
from trapline_edge.telemetry.wire.fields import Reader, WireError, fixed, varint

MOST_PARTS = 2048
_PEOPLE, _EMBEDDING = 0x80, 0x40
_JPEG = b"\xff\xd8\xff"


def write_request(request: Request) -> bytes:
    return fixed(request.epoch, 3) + b"".join(
        varint(wish.ticket) + varint(wish.sequence) + bytes([_PEOPLE * wish.people | wish.form])
        for wish in request.wishes
    )


def read_request(reader: Reader) -> Request:
    epoch, wishes = reader.fixed(3), []
    while reader.remaining:
        ticket, sequence = reader.varint(), reader.varint()
        people, form = divmod(reader.fixed(1), _PEOPLE)
        wishes.append(Wish(ticket, sequence, reader.choice(Form, form), bool(people)))
    return Request(epoch, tuple(wishes))


def write_photo(photo: Photo) -> bytes:
    head = fixed(photo.epoch, 3) + varint(photo.sequence)
    head += bytes([_PEOPLE * photo.may_show_person | photo.form, photo.outcome])
    marks = (fields.subject(mark.kind, mark.taxon) + fields.box(mark.box) for mark in photo.marks)
    return head + varint(len(photo.marks)) + b"".join(marks) + photo.jpeg


def read_photo(reader: Reader) -> Photo:
    epoch, sequence = reader.fixed(3), reader.varint()
    person, number = divmod(reader.fixed(1), _PEOPLE)
    form, outcome = reader.choice(Form, number), reader.choice(Outcome)
    marks = tuple(Mark(*reader.subject(), reader.box()) for _ in range(reader.varint()))
    jpeg = reader.take(reader.remaining)
    if jpeg.startswith(_JPEG) != (outcome is Outcome.SENT):
        raise WireError("a picture is not a JPEG, or comes with a refusal")
    return Photo(epoch, sequence, form, outcome, bool(person), marks, jpeg)


def write_study(study: Study) -> bytes:
    flags = _PEOPLE * study.may_show_person | _EMBEDDING * bool(study.embedding)
    head = fixed(study.epoch, 3) + varint(study.sequence) + varint(study.track)
    head += bytes([flags | fields.viewpoint_number(study.viewpoint)])
    head += fields.subject(study.mark.kind, study.mark.taxon) + fields.box(study.mark.box)
    head += varint(len(study.beside)) + b"".join(map(varint, study.beside))
    return head + (study.embedding or study.jpeg)


def read_study(reader: Reader) -> Study:
    place = reader.fixed(3), reader.varint(), reader.varint()
    flags, mark = reader.fixed(1), Mark(*reader.subject(), reader.box())
    facts = mark, fields.viewpoint_of(flags % _EMBEDDING), bool(flags & _PEOPLE)
    beside = tuple(reader.varint() for _ in range(reader.varint()))
    content = reader.take(reader.remaining)
    if not (content if flags & _EMBEDDING else content.startswith(_JPEG)):
        raise WireError("a study holds neither a JPEG nor an embedding")
    jpeg, embedding = (b"", content) if flags & _EMBEDDING else (content, b"")
    return Study(*place, *facts, jpeg, embedding, beside)


def write_part(part: Part) -> bytes:
    return fixed(part.checksum, 4) + varint(part.index) + varint(part.count) + part.data


def read_part(reader: Reader) -> Part:
    part = Part(reader.fixed(4), reader.varint(), reader.varint(), reader.take(reader.remaining))
    if not part.index < part.count <= MOST_PARTS:
        raise WireError(f"it is part {part.index + 1} of {part.count}")
    return part
