// What every page has: forms that call the API, and parts that keep themselves up to date.

import { send } from "./api.js";

// A field whose name ends in [] is a list.
function fieldsOf(data) {
  const entry = (name) =>
    name.endsWith("[]") ? [name.slice(0, -2), data.getAll(name)] : [name, data.get(name)];
  return Object.fromEntries([...data.keys()].map(entry));
}

// One request each. A file that is refused does not stop the others.
async function sendFiles(form, files, fields, output) {
  const refusals = [];
  for (const [index, file] of files.entries()) {
    output.textContent = `Reading ${files.length > 1 ? `${index + 1} of ${files.length}` : "it"}…`;
    const query = new URLSearchParams({ ...fields, name: file.name });
    const url = form.dataset.api + ("namesFile" in form.dataset ? `?${query}` : "");
    await send(url, file, form.dataset.method).catch((error) => refusals.push(error.message));
  }
  const added = files.length - refusals.length;
  if (refusals.length) throw new Error(`${refusals.join(" ")}${added ? ` ${added} added.` : ""}`);
}

document.addEventListener("submit", async (submitted) => {
  const form = submitted.target;
  const { api, method, confirm: question } = { ...form.dataset, ...submitted.submitter?.dataset };
  if (!api) return;
  submitted.preventDefault();
  if (question && !confirm(question)) return;
  const data = new FormData(form, submitted.submitter);
  const { file, ...fields } = fieldsOf(data);
  const output = form.querySelector("output");
  output.textContent = "";
  try {
    await (file ? sendFiles(form, data.getAll("file"), fields, output) : send(api, fields, method));
    location.reload();
  } catch (error) {
    output.textContent = error.message;
  }
});

document.addEventListener("keydown", (pressed) => {
  if (pressed.ctrlKey || pressed.metaKey || pressed.altKey || pressed.repeat) return;
  document.querySelector(`[data-key="${CSS.escape(pressed.key.toLowerCase())}"]`)?.click();
});

const live = document.querySelector("[data-live]");
let shown = live?.innerHTML;

async function refresh() {
  const response = await fetch(location.href);
  if (response.redirected) return location.reload(); // the login has run out
  if (!response.ok) return;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const fresh = page.querySelector("[data-live]");
  if (fresh?.innerHTML === shown) return;
  if ("reload" in live.dataset) return "edited" in document.body.dataset || location.reload();
  shown = fresh.innerHTML;
  live.replaceChildren(...fresh.childNodes);
}

async function keepFresh() {
  if (!document.hidden) await refresh().catch(() => {}); // the next try may get through
  setTimeout(keepFresh, 1000 * live.dataset.live);
}

if (live) setTimeout(keepFresh, 1000 * live.dataset.live);
document.getElementById(location.hash.slice(1))?.closest("details")?.setAttribute("open", "");
