// What every page has: forms that call the API, and parts that keep themselves up to date.

import { send } from "./api.js";

document.addEventListener("submit", async (submitted) => {
  const form = submitted.target;
  if (!form.dataset.api) return;
  submitted.preventDefault();
  if (form.dataset.confirm && !confirm(form.dataset.confirm)) return;
  const fields = Object.fromEntries(new FormData(form, submitted.submitter));
  const named = "namesFile" in form.dataset ? `?name=${encodeURIComponent(fields.file.name)}` : "";
  form.querySelector("output").textContent = fields.file ? "Reading it…" : "";
  try {
    await send(form.dataset.api + named, fields.file ?? fields, form.dataset.method);
    location.reload();
  } catch (error) {
    form.querySelector("output").textContent = error.message;
  }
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
