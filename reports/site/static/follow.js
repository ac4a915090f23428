// Keeps the page of an open window or run up to date. It fetches the page itself, so it can show nothing more.
"use strict";
{
  const main = document.querySelector("main");
  const FOCUSABLE = "a, button, summary";
  const status = () => document.querySelector("[data-follow]");
  const say = (text) => document.getElementById("following")?.replaceChildren(text);
  let shown = null;

  function countDown() {
    for (const clock of document.querySelectorAll("[data-until]")) {
      const left = Math.max(Math.round((Date.parse(clock.dataset.until) - Date.now()) / 1000), 0);
      const parts = [[Math.floor(left / 3600), "h"], [Math.floor(left / 60) % 60, "m"], [left % 60, "s"]];
      clock.textContent = parts.filter(([count]) => count).map((part) => part.join("")).join(" ") || "none";
      clock.previousElementSibling.textContent = clock.dataset.label;
    }
  }

  function replace(fresh) {
    const focused = document.activeElement;
    const alike = () => [...main.querySelectorAll(FOCUSABLE)].filter((one) => one.href === focused.href && one.textContent === focused.textContent);
    const place = alike().indexOf(focused);
    document.dispatchEvent(new Event("replacing"));
    main.replaceChildren(...fresh.childNodes);
    document.dispatchEvent(new Event("replaced"));
    alike()[place]?.focus({ preventScroll: true });
    countDown();
  }

  async function follow() {
    if (!document.hidden) {
      try {
        const answer = await fetch(location.pathname, { cache: "no-cache", signal: AbortSignal.timeout(60_000) });
        if (!answer.ok) throw new Error(answer.statusText);
        const text = await answer.text();
        if (text !== shown) replace(new DOMParser().parseFromString(shown = text, "text/html").querySelector("main"));
        say("This page updates itself.");
      } catch {
        say("The site is not answering, so these figures may be old. This page keeps trying.");
      }
    }
    if (status()) setTimeout(follow, 1000 * status().dataset.follow);
  }

  countDown();
  setInterval(countDown, 1000);
  if (location.protocol !== "file:") {
    say("This page updates itself.");
    setTimeout(follow, 1000 * status().dataset.follow);
  }
}
