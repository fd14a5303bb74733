// The pages work without this. It keeps an open tab current, and keeps one's place when a switch is flipped.

const QUIET_MS = 60_000;
let touchedAt = Date.now();
let latest = 0;

const main = () => document.querySelector("main");

async function show(url, options) {
  const turn = ++latest;
  const response = await fetch(url, options);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const fresh = page.querySelector("main");
  if (!fresh) throw new Error(`not one of these pages: ${response.status}`);
  if (turn !== latest || (options.method !== "POST" && isInUse())) return;
  const focused = document.activeElement.id;
  main().replaceWith(fresh);
  document.title = page.title;
  document.getElementById(focused)?.focus({ preventScroll: true });
  touchedAt = Date.now();
}

function isInUse() {
  const busy = "main :is(:focus-visible:not([id]), select:focus, input:focus, :popover-open)";
  return document.querySelector(busy) || !getSelection().isCollapsed;
}

async function keepCurrent() {
  const isWaiting = "waiting" in main().dataset;
  if (!document.hidden && !isInUse() && (isWaiting || Date.now() - touchedAt > QUIET_MS)) {
    // If the server is gone, the page stays as it is, and its foot says how old it is.
    await show(location.href, { headers: isWaiting ? {} : { Prefer: "wait" } }).catch(() => (touchedAt = Date.now()));
  }
  setTimeout(keepCurrent, 400);
}
setTimeout(keepCurrent, 400);

for (const type of ["keydown", "pointerdown"]) addEventListener(type, () => (touchedAt = Date.now()));

addEventListener("submit", (event) => {
  if (event.submitter?.role !== "switch") return;
  event.preventDefault();
  show(event.target.action, { method: "POST" }).catch(() => event.target.submit());
});

// A filter that is picked with the pointer applies at once. Arrow keys pass over options, so they wait for the button.
let byPointer = false;
addEventListener("pointerdown", () => (byPointer = true));
addEventListener("keydown", () => (byPointer = false));
addEventListener("change", (event) => byPointer && event.target.matches("select") && event.target.form.requestSubmit());

// Filters that are not set stay out of the address.
addEventListener("formdata", ({ formData }) => {
  const given = [...formData].filter(([, value]) => value);
  for (const name of [...formData.keys()]) formData.delete(name);
  for (const entry of given) formData.append(...entry);
}, true);
