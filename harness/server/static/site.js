"use strict";

const REFRESH_MS = 2000;
const PATIENCE_MS = 10000;
const TYPING_MS = 200;
const LARGEST_UPLOAD_BYTES = 1 << 20;

// Times. The server writes all of them in UTC, and here all of them move to the reader's zone.

const DAY_AND_TIME = { day: "numeric", month: "short", year: "numeric", hour: "2-digit", minute: "2-digit" };
const withZone = new Intl.DateTimeFormat([], { ...DAY_AND_TIME, timeZoneName: "short" });
const withoutZone = new Intl.DateTimeFormat([], DAY_AND_TIME);

function showLocalTimes(root) {
  for (const time of root.querySelectorAll("time")) time.textContent = withZone.format(new Date(time.dateTime));
  for (const label of root.querySelectorAll("[data-time]")) label.textContent = withoutZone.format(new Date(label.dataset.time));
  for (const zone of root.querySelectorAll(".zone")) zone.textContent = withZone.resolvedOptions().timeZone;
  for (const field of root.querySelectorAll("input[data-utc]:not([data-utc=''])")) {
    const instant = new Date(`${field.dataset.utc}Z`);
    const local = new Date(instant - instant.getTimezoneOffset() * 60000);
    field.defaultValue = local.toISOString().slice(0, 19).replace(/:00$/, "");
  }
}

function sendTimesWithZone({ target: form, formData }) {
  for (const field of form.querySelectorAll("input[data-utc]")) {
    // An hour can come twice in a year, so a time that was not edited goes back as it came.
    const isAsShown = field.value === field.defaultValue;
    formData.set(field.name, isAsShown ? field.dataset.utc : field.value && new Date(field.value).toISOString());
  }
}

// Live pages. Nodes are changed in place, so that the focus, a selection and what was opened or typed all stay.

function keyOf(node) {
  return node.nodeType === Node.ELEMENT_NODE ? `${node.tagName}#${node.getAttribute("id") ?? ""}` : node.nodeName;
}

function update(node, fresh) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== fresh.nodeValue) node.nodeValue = fresh.nodeValue;
    return;
  }
  if (node.hasAttribute("data-keep") || node.isEqualNode(fresh)) return;
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open" || node.getAttribute(name) === fresh.getAttribute(name)) continue;
    if (fresh.hasAttribute(name)) node.setAttribute(name, fresh.getAttribute(name));
    else node.removeAttribute(name);
  }
  updateChildren(node, fresh);
}

function updateChildren(parent, fresh) {
  const unused = new Map();
  for (const child of parent.childNodes) unused.set(keyOf(child), [...(unused.get(keyOf(child)) ?? []), child]);
  const pairs = [...fresh.childNodes].map((child) => [unused.get(keyOf(child))?.shift(), child]);
  for (const child of [...unused.values()].flat()) child.remove();
  let place = parent.firstChild;
  for (const [old, child] of pairs) {
    if (old) update(old, child);
    if (old && old === place) place = place.nextSibling;
    else parent.insertBefore(old ?? child, place);
  }
}

let heardAt = new Date();
let lastAsked = 0;

function warn(text) {
  const warning = document.getElementById("not-live");
  if (warning.textContent !== text) warning.textContent = text;
}

async function refresh() {
  const asked = ++lastAsked;
  const options = { headers: { Accept: "text/html", "X-Refresh": "1" }, signal: AbortSignal.timeout(PATIENCE_MS) };
  const response = await fetch(location.href, options).catch(() => null);
  const text = await response?.text().catch(() => null);
  if (asked !== lastAsked) return;
  const fresh = new DOMParser().parseFromString(text ?? "", "text/html");
  if (!fresh.getElementById("page") || response.status >= 500) {
    warn(`Not live: the server does not answer. This is how things stood at ${heardAt.toLocaleTimeString()}.`);
    return;
  }
  if (document.body.dataset.viewer && !fresh.body.dataset.viewer) {
    warn("Not live: you have been signed out, or your link was replaced. Reload the page to sign in again.");
    return;
  }
  if (fresh.body.dataset.page !== document.body.dataset.page) {
    location.reload();
    return;
  }
  heardAt = new Date();
  warn("");
  showLocalTimes(fresh);
  const focused = document.activeElement;
  for (const id of ["bar", "page"]) update(document.getElementById(id), fresh.getElementById(id));
  if (document.activeElement !== focused) focused.focus({ preventScroll: true });
}

async function keepLive() {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
    if (!document.hidden) await refresh();
  }
}

// Forms.

let typingTimer;

function searchWhileTyping({ target: field }) {
  if (field.type !== "search") return;
  const query = new URLSearchParams(location.search);
  query.delete("page");
  if (field.value) query.set("q", field.value);
  else query.delete("q");
  history.replaceState(null, "", query.size ? `?${query}` : location.pathname);
  clearTimeout(typingTimer);
  typingTimer = setTimeout(refresh, TYPING_MS);
}

function checkSize({ target: field }) {
  if (field.type !== "file") return;
  const isTooLarge = field.files[0]?.size > LARGEST_UPLOAD_BYTES;
  field.setCustomValidity(isTooLarge ? "This file is over the limit of 1 MB." : "");
  field.reportValidity();
}

let sentAt = -Infinity;

function sendOnce(event) {
  if (event.target.method !== "post") return;
  if (performance.now() - sentAt < REFRESH_MS) event.preventDefault();
  else sentAt = performance.now();
}

function signInFromLink() {
  const form = document.getElementById("sign-in");
  if (!form || location.pathname !== "/sign-in" || !location.hash) return;
  form.token.value = location.hash.slice(1);
  history.replaceState(null, "", location.pathname);
  form.submit();
}

// Going back, unlike following the link, keeps what was typed into the form.
function goBack(event) {
  if (event.target.id !== "back" || history.length < 2) return;
  event.preventDefault();
  history.back();
}

showLocalTimes(document);
addEventListener("input", searchWhileTyping);
addEventListener("change", checkSize);
addEventListener("submit", sendOnce);
addEventListener("formdata", sendTimesWithZone, true);
addEventListener("click", goBack);
addEventListener("hashchange", signInFromLink);
signInFromLink();
if ("live" in document.body.dataset) {
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  keepLive();
}
