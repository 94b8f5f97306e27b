// Changes go through the JSON API. A refusal throws, with the station's own words.

export async function send(url, body, method = "POST") {
  const isFile = body instanceof File;
  const response = await fetch(url, {
    method,
    headers: { "content-type": isFile ? "application/octet-stream" : "application/json" },
    body: isFile ? body : JSON.stringify(body),
  }).catch(() => {
    throw new Error("The station cannot be reached, and nothing was saved.");
  });
  if (!response.ok) {
    const { detail } = await response.json().catch(() => ({ detail: response.statusText }));
    throw new Error(`${detail[0].toUpperCase()}${detail.slice(1)}.`);
  }
  return response;
}

const reviewsOf = (eventId) => `/api/events/${encodeURIComponent(eventId)}/reviews`;
const done = () => JSON.parse(sessionStorage.getItem("reviewed") ?? "[]");

export async function saveReview(event, review) {
  await send(reviewsOf(event.event_id), review);
  const step = { id: event.event_id, page: location.href, before: event.review };
  sessionStorage.setItem("reviewed", JSON.stringify([...done(), step].slice(-50)));
}

// Puts back what stood before this tab's last review, and returns to that event.
export async function undoReview() {
  const steps = done();
  const last = steps.pop();
  if (!last) throw new Error("There is nothing to undo.");
  await send(reviewsOf(last.id), last.before ?? { verdict: "withdraw" });
  sessionStorage.setItem("reviewed", JSON.stringify(steps));
  location.href = last.page;
}
