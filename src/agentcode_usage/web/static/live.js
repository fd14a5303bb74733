// The pages work without this. It keeps an open page current, and sends changes without leaving the page.

import { morph } from "./morph.js";

const PAUSE_MS = 400;
const PATIENCE_MS = 15_000;
const TOAST_MS = 8000;

const main = document.querySelector("main");
const banner = document.getElementById("out-of-date");
const toast = document.getElementById("outcome");
let changes = 0;
let currentAt = new Date();
let toastTimer;

/** The server answered, and says what is wrong. */
class Refusal extends Error {}

async function ask(url, options) {
  const response = await fetch(url, options);
  const text = await response.text();
  if (response.ok) return text;
  if (response.status === 401) throw new Refusal("Open the link that the server printed when it was last started.");
  throw new Refusal(parse(text).getElementById("failure")?.textContent ?? `The server answered with ${response.status}.`);
}

const parse = (html) => new DOMParser().parseFromString(html, "text/html");

function show(page) {
  const fresh = page.querySelector("main[data-version]");
  if (!fresh) throw new Refusal("The answer was not this page. Reload it.");
  const focused = document.activeElement;
  morph(main, fresh);
  document.title = page.title;
  if (focused.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

/** Returns how long the page took to renew. */
async function renewIfChanged() {
  const isWaiting = "waiting" in main.dataset;
  const version = await ask("version", { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!isWaiting && banner.hidden && version === main.dataset.version) return 0;
  const [began, before] = [Date.now(), changes];
  // Waiting for a short scan spares the page a progress bar that comes and goes. Quota never waits for a provider.
  const waits = !isWaiting && !location.pathname.endsWith("/quota");
  const html = await ask(location.href, { headers: waits ? { Prefer: "wait" } : {} });
  if (before === changes) show(parse(html));
  return Date.now() - began;
}

function markOutOfDate(error) {
  banner.hidden = !error;
  if (!error) return void (currentAt = new Date());
  const why = error instanceof Refusal ? error.message : "The server does not answer. Start it again, and open its new link.";
  const text = `This page is out of date. It shows what was known at ${currentAt.toLocaleTimeString()}. ${why}`;
  if (banner.textContent !== text) banner.textContent = text;
}

async function keepCurrent() {
  let pause = PAUSE_MS;
  if (!document.hidden) {
    try {
      pause = Math.max(pause, await renewIfChanged()); // a slow page leaves the server half of its time
      markOutOfDate(null);
    } catch (error) {
      pause = 5 * PAUSE_MS;
      markOutOfDate(error);
    }
  }
  setTimeout(keepCurrent, pause);
}
setTimeout(keepCurrent, PAUSE_MS);

function announce(text, isFailure) {
  toast.textContent = text;
  toast.classList.toggle("critical", isFailure);
  // Opening it anew puts it above a dialog that has stayed open.
  toast.popover = "manual";
  toast.togglePopover(false);
  toast.showPopover();
  clearTimeout(toastTimer);
  if (!isFailure) toastTimer = setTimeout(() => (toast.textContent = ""), TOAST_MS);
}
toast.addEventListener("click", () => (toast.textContent = ""));

// The second click of a double click would send a change again, or flip a switch back.
addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("button")?.form?.method === "post") event.preventDefault();
});

addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  event.preventDefault();
  const body = new URLSearchParams(new FormData(form, event.submitter));
  try {
    const page = parse(await ask(form.action, { method: "POST", body }));
    changes++;
    form.closest(":popover-open")?.hidePopover();
    form.reset();
    show(page);
    announce(page.getElementById("outcome").textContent, false);
  } catch (error) {
    announce(error instanceof Refusal ? `That failed. ${error.message}` : "The server did not answer, so that may not have been done.", true);
  }
});

// A filter that is picked with the pointer applies at once. Arrow keys pass over options, so they wait for the button.
let byPointer = false;
addEventListener("pointerdown", () => (byPointer = true));
addEventListener("keydown", () => (byPointer = false));
addEventListener("change", (event) => byPointer && event.target.matches("select") && event.target.form.requestSubmit());

// A page that Back brings out of the browser's memory still has the choice with which it was left.
addEventListener("pageshow", (event) => {
  if (event.persisted) for (const form of document.forms) form.reset();
});
