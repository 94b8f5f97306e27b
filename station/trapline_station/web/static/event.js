// The event page: its frames and boxes and, for an admin, the review.

import { saveReview, undoReview } from "./api.js";
import { MARKINGS, describeMarks, readMarks, writeMarks } from "./marks.js";
import { Stage, moved, resized } from "./stage.js";

const page = document.getElementById("event");
const event = JSON.parse(page.dataset.event);
const panel = document.getElementById("review");
const stage = new Stage(document.getElementById("stage"));

const kindOf = (name) => (["person", "vehicle"].includes(name) ? name : "animal");
const standing = event.observed[0].kind === "blank" ? event.model : event.observed;
const sightings = standing.map(({ species, kind, count, viewpoint }) => ({
  species: species ?? kind,
  count,
  viewpoint: viewpoint ?? null,
}));
const sightingOf = ({ label, kind }) =>
  sightings.find((each) => each.species === label) ??
  sightings.find((each) => kindOf(each.species) === kind) ??
  sightings[0];
// A crop's marks are in the whole frame's terms, so it shows none.
const frames = event.pictures.map((picture) => ({
  picture,
  seen: picture.reviewed,
  boxes: picture.is_crop
    ? []
    : picture.boxes.map((each) => ({ box: each.box, of: sightingOf(each), marks: readMarks(each.marks) })),
}));
let [frame, sighting, chosen] = [frames[0], sightings[0], null];
let detail = null; // the chosen animal's region or part, while that is what is edited
const target = () => (chosen?.marks.details.includes(detail) ? detail : chosen);
// Details come last, so that they lie on top and can be picked.
const shapes = () => [
  ...frame.boxes.map((each) => [each, each]),
  ...frame.boxes.flatMap((each) => each.marks.details.map((one) => [each, one])),
];
const editable = () => Boolean(panel && frame && !frame.picture.is_crop);

function drawBoxes() {
  const unseen = event.model.flatMap(({ boxes, species, kind }) =>
    boxes.map((box) => ({ box, kind, label: species ?? kind })),
  );
  const shown = frame && shapes().map(([{ of, marks }, each]) => ({
    box: each.box,
    chosen: each === target(),
    ...(each.name
      ? { label: each.name, kind: "detail" }
      : { label: `${of.species ?? "animal"}${describeMarks(marks)}`, kind: kindOf(of.species), angle: marks.angle }),
  }));
  stage.draw(shown ?? unseen);
}

function showFrame(next) {
  [frame, chosen] = [next, null];
  if (frame) frame.seen = true;
  stage.show(frame?.picture);
  stage.svg.classList.toggle("editable", editable());
  const buttons = frames.map((each) => {
    const button = Object.assign(document.createElement("button"), { onclick: () => showFrame(each) });
    button.classList.toggle("chosen", each === frame);
    const { id, name } = each.picture;
    button.append(Object.assign(new Image(), { src: `/api/pictures/${id}`, alt: name }));
    return button;
  });
  document.getElementById("strip").replaceChildren(...(frames.length > 1 ? buttons : []));
  drawBoxes();
}

function drawSightings() {
  const rows = sightings.map((each) => {
    const row = document.getElementById("sighting").content.firstElementChild.cloneNode(true);
    row.classList.toggle("chosen", each === sighting);
    for (const field of row.querySelectorAll("[name]")) {
      field.value = each[field.name] ?? "";
      field.oninput = () => {
        each[field.name] = field.type === "number" ? Number(field.value) : field.value || null;
        document.body.dataset.edited = "";
        drawBoxes();
      };
    }
    for (const touch of ["focusin", "pointerdown"]) {
      row.addEventListener(touch, () => {
        sighting = each;
        for (const other of rows) other.classList.toggle("chosen", other === row);
      });
    }
    return row;
  });
  document.getElementById("sightings").replaceChildren(...rows);
}

const field = (name) => panel.querySelector(`.sighting.chosen [name=${name}]`);
const after = (list, item) => list[(list.indexOf(item) + 1) % list.length];
const goOn = () => (location.href = page.dataset.next);

function changed(change) {
  change();
  document.body.dataset.edited = "";
  drawSightings();
  drawBoxes();
}

function createBox(box) {
  changed(() => {
    frame.boxes.push((chosen = { box, of: sighting, marks: readMarks() }));
    const boxed = frame.boxes.filter((each) => each.of === sighting).length;
    sighting.count = Math.max(sighting.count, boxed);
  });
  return true;
}

function review(verdict) {
  const seen = frames.filter((each) => each.seen);
  const pictures = seen.map((each) => each.picture.id);
  if (verdict !== "keep") return { verdict, pictures };
  const boxes = seen.flatMap(({ picture, boxes }) =>
    boxes.map(({ box, of, marks }) => (
      { picture: picture.id, sighting: sightings.indexOf(of), box, marks: writeMarks(marks) }
    )),
  );
  const named = sightings.map((each) => ({ ...each, species: each.species ?? "animal" }));
  return { verdict, pictures, sightings: named, boxes };
}

const actions = {
  keep: () => saveReview(event, review("keep")).then(goOn),
  discard: () => saveReview(event, review("discard")).then(goOn),
  withdraw: () => saveReview(event, { verdict: "withdraw" }).then(() => location.reload()),
  skip: goOn,
  undo: undoReview,
  name: () => field("species").select(),
  add() {
    changed(() => sightings.push((sighting = { species: "animal", count: 1, viewpoint: null })));
    actions.name();
  },
  remove() {
    if (sightings.length === 1) throw new Error("To remove them all, discard the event.");
    changed(() => {
      for (const each of frames) each.boxes = each.boxes.filter((box) => box.of !== sighting);
      sightings.splice(sightings.indexOf(sighting), 1);
      sighting = sightings[0];
    });
  },
  nextSighting: () => changed(() => (sighting = after(sightings, sighting))),
  more: () => changed(() => (sighting.count += 1)),
  fewer: () => changed(() => (sighting.count = Math.max(1, sighting.count - 1))),
  turn() {
    const viewpoints = [...field("viewpoint").options].map((option) => option.value || null);
    changed(() => (sighting.viewpoint = after(viewpoints, sighting.viewpoint)));
  },
  nextFrame: () => showFrame(after(frames, frame)),
  nextBox: () => editable() && changed(() => ([chosen, detail] = [after(frame.boxes, chosen), null])),
  giveBox: () => chosen && changed(() => (chosen.of = sighting)),
  deleteBox() {
    const list = target() === chosen ? frame?.boxes : chosen.marks.details;
    if (list?.includes(target())) changed(() => list.splice(list.indexOf(target()), 1));
  },
  newBox() {
    if (!editable()) throw new Error("Boxes need a whole frame: request a thumbnail.");
    createBox([0.4, 0.4, 0.2, 0.2]);
  },
};
for (const [name, marking] of Object.entries(MARKINGS)) {
  actions[name] = () => {
    if (!editable()) throw new Error("Marks need a whole frame: request a thumbnail.");
    if (!frame.boxes.includes(chosen)) chosen = frame.boxes.length === 1 ? frame.boxes[0] : null;
    if (!chosen) throw new Error("Choose a box first.");
    changed(() => (detail = marking(chosen.marks, chosen.box, document.getElementById("part").value)));
  };
}
const KEYS = {
  k: "keep", enter: "keep", d: "discard", j: "skip", u: "undo", s: "name", a: "add", r: "remove",
  w: "nextSighting", "+": "more", "=": "more", "-": "fewer", v: "turn", f: "nextFrame",
  b: "nextBox", g: "giveBox", x: "deleteBox", n: "newBox",
  i: "interest", c: "census", m: "region", p: "part", "[": "turnLeft", "]": "turnRight", o: "unturn",
};
const ARROWS = { arrowleft: [-1, 0], arrowright: [1, 0], arrowup: [0, -1], arrowdown: [0, 1] };

let busy = false; // a key that is held down must not save twice
async function act(name) {
  if (busy) return;
  busy = true;
  const complaint = panel.querySelector("output");
  complaint.textContent = "";
  try {
    await actions[name]();
  } catch (error) {
    complaint.textContent = error.message;
  }
  busy = false;
}

function onKey(pressed) {
  const key = pressed.key.toLowerCase();
  if (pressed.ctrlKey || pressed.metaKey || pressed.altKey) return;
  if (pressed.target.matches(".sighting input, .sighting select, #part")) {
    if (key === "enter" || key === "escape") finishTyping(pressed.target);
    return;
  }
  if (key === "enter" && pressed.target.matches("a, button, input")) return;
  if (/^[1-9]$/.test(key)) changed(() => (sighting.count = Number(key)));
  else if (key in ARROWS && chosen) {
    const [dx, dy] = ARROWS[key].map((step) => step / 100);
    changed(() => (target().box = (pressed.shiftKey ? resized : moved)(target().box, dx, dy)));
  } else if (key in KEYS && !pressed.repeat) act(KEYS[key]);
  else return;
  pressed.preventDefault();
}

// A few letters will do, if only one known name begins with them.
function finishTyping(input) {
  const known = [...document.getElementById("species").options].map((option) => option.value);
  const typed = input.value.trim().toLowerCase();
  const fitting = known.filter((name) => name.startsWith(typed));
  input.blur();
  if (input.name === "species" && fitting.length === 1) changed(() => (sighting.species = fitting[0]));
}

showFrame(frame);
if (panel) {
  drawSightings();
  panel.addEventListener("click", (click) => {
    const name = click.target.closest("[data-do]")?.dataset.do;
    if (name) act(name);
  });
  document.addEventListener("keydown", onKey);
  stage.edit({
    choose(index) {
      [chosen, detail] = shapes()[index];
      changed(() => (sighting = chosen.of));
      return target().box;
    },
    create: createBox,
    place: (box) => changed(() => (target().box = box)),
  });
}
