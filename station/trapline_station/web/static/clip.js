// The clip page: a person places a box, and the tracker goes on until it is unsure.

import { send } from "./api.js";
import { Stage } from "./stage.js";

const page = document.getElementById("clip");
const [slider, name, status] = ["frame", "individual", "status"].map((id) => document.getElementById(id));
const stage = new Stage(document.getElementById("stage"));
const PAUSES = {
  lost: "The tracker lost it here.",
  "two animals": "Two animals could be it here.",
  taken: "Another individual has that box here.",
  end: "Followed to the end.",
  null: "Followed up to your next correction.",
};
let clip, boxes, shown, chosen;

const individual = () => name.value.trim().replace(/\s+/g, " ");

function draw() {
  const frame = slider.value;
  const others = [...boxes].filter(([who, trail]) => who !== individual() && trail[frame]);
  shown = [
    ...clip.found[frame].map((box) => ({ box, label: "", kind: "vehicle" })),
    ...others.map(([label, trail]) => ({ box: trail[frame], label, kind: "person" })),
    ...(chosen ? [{ box: chosen, label: individual(), kind: "animal", chosen: true }] : []),
  ];
  stage.draw(shown);
}

function show(frame = slider.value) {
  slider.value = frame;
  chosen = boxes.get(individual())?.[slider.value];
  stage.show({ ...clip, href: `${page.dataset.url}/frames/${slider.value}` });
  draw();
}

function line({ author, step: { correction, followed, pause } }) {
  const { individual, frame, box } = correction;
  const text = box
    ? `${author} placed ${individual} in frame ${frame}; followed for ${followed.length}${pause ? ` (${pause})` : ""}`
    : `${author} said that ${individual} is not in frame ${frame}`;
  return Object.assign(document.createElement("li"), { textContent: text });
}

async function load(frame) {
  const view = await (await fetch(page.dataset.url)).json();
  [clip, boxes] = [view.clip, new Map(Object.entries(view.boxes))];
  document.getElementById("individuals").replaceChildren(...[...boxes.keys()].map((who) => new Option(who)));
  document.getElementById("log").replaceChildren(...clip.log.map(line).reverse());
  show(frame);
}

async function correct(box) {
  const correction = { individual: individual(), frame: Number(slider.value), box };
  const { frame, pause } = await (await send(`${page.dataset.url}/corrections`, correction)).json();
  await load(frame);
  status.textContent = box ? PAUSES[pause] : "It has no boxes from here to your next correction.";
}

function place(box) {
  chosen = box;
  draw();
  return box;
}

const actions = {
  follow() {
    if (!chosen) throw new Error("Click its box, or draw one.");
    return correct(chosen);
  },
  absent: () => correct(null),
  back: () => show(Number(slider.value) - 1),
  on: () => show(Number(slider.value) + 1),
  nextBox() {
    const found = clip.found[slider.value];
    place(found[(found.indexOf(chosen) + 1) % found.length]);
  },
};
const KEYS = { enter: "follow", x: "absent", arrowleft: "back", arrowright: "on", b: "nextBox" };

let busy = false; // a key that is held down must not save twice
async function act(action) {
  if (busy || !action) return;
  const complaint = page.querySelector("output");
  [busy, complaint.textContent] = [true, ""];
  try {
    await actions[action]();
  } catch (error) {
    complaint.textContent = error.message;
  }
  busy = false;
}

await load(0);
slider.oninput = name.oninput = () => show();
page.addEventListener("click", (click) => act(click.target.closest("[data-do]")?.dataset.do));
document.addEventListener("keydown", (pressed) => {
  const key = pressed.key.toLowerCase();
  if (pressed.ctrlKey || pressed.metaKey || pressed.altKey || !Object.hasOwn(KEYS, key)) return;
  if (pressed.target === name) return key === "enter" ? name.blur() : undefined;
  if (key === "enter" && pressed.target.matches("a, button")) return;
  pressed.preventDefault();
  act(KEYS[key]);
});
stage.edit({ choose: (index) => place(shown[index].box), create: place, place });
