"use strict";

const REFRESH_MS = 2000;
const TYPING_MS = 200;

function showLocalTimes(root) {
  const format = { day: "numeric", month: "short", year: "numeric", hour: "2-digit", minute: "2-digit", timeZoneName: "short" };
  for (const time of root.querySelectorAll("time")) time.textContent = new Date(time.dateTime).toLocaleString([], format);
}

// Each live part as the server last sent it. One that is unchanged is left alone, with its selection and focus.
const sent = new Map([...document.querySelectorAll("[data-live]")].map((part) => [part.id, part.outerHTML]));

async function refresh() {
  const address = location.href;
  const response = await fetch(address, { headers: { Accept: "text/html" } }).catch(() => null);
  const text = response?.ok && (await response.text().catch(() => null));
  if (!text || address !== location.href) return;
  const fresh = new DOMParser().parseFromString(text, "text/html");
  for (const part of document.querySelectorAll("[data-live]")) {
    const next = fresh.getElementById(part.id);
    if (!next || next.outerHTML === sent.get(part.id)) continue;
    sent.set(part.id, next.outerHTML);
    const scrolled = [...part.querySelectorAll(".scroller")].map((box) => box.scrollLeft);
    showLocalTimes(next);
    part.replaceWith(next);
    next.querySelectorAll(".scroller").forEach((box, at) => (box.scrollLeft = scrolled[at] ?? 0));
  }
}

async function keepLive() {
  while (document.querySelector("[data-live]")) {
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
    if (!document.hidden) await refresh();
  }
}

function searchWhileTyping(field) {
  let timer;
  field.addEventListener("input", () => {
    history.replaceState(null, "", field.value ? `?${new URLSearchParams({ q: field.value })}` : location.pathname);
    clearTimeout(timer);
    timer = setTimeout(refresh, TYPING_MS);
  });
}

function signInFromLink() {
  const form = document.getElementById("sign-in");
  if (!form || location.pathname !== "/sign-in" || !location.hash) return;
  form.token.value = location.hash.slice(1);
  history.replaceState(null, "", location.pathname);
  form.submit();
}

showLocalTimes(document);
document.querySelectorAll(".search input").forEach(searchWhileTyping);
addEventListener("hashchange", signInFromLink);
signInFromLink();
keepLive();
