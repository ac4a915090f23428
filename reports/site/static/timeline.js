// Shows a timeline one turn at a time, and narrows it to one party or one kind of event. The address names the turn.
"use strict";
{
  const form = document.querySelector(".stepper"), { back, forward, step, party, kind, all, status } = form.elements;
  const turns = [...document.querySelectorAll(".turn")], chart = document.querySelector(".chart");
  const cursor = Object.assign(document.createElement("div"), { className: "cursor" });
  const eventsOf = (turn) => [...turn.querySelectorAll(".events li")];
  const isWanted = ({ dataset }) => (!kind.value || dataset.kind === kind.value) && (!party.value || JSON.parse(dataset.parties).includes(party.value));
  const pages = [...document.querySelectorAll("[aria-label='Pages of the timeline'] a")];
  const pageAt = (offset) => pages[pages.findIndex((link) => link.hasAttribute("aria-current")) + offset];

  function show() {
    const current = turns[step.value];
    for (const turn of turns) turn.hidden = !all.checked && turn !== current;
    const events = turns.filter((turn) => !turn.hidden).flatMap(eventsOf);
    for (const event of events) event.hidden = !isWanted(event);
    step.ariaValueText = current.dataset.title;
    status.value = `${all.checked ? "All turns" : current.dataset.title}: ${events.filter(isWanted).length} of ${events.length} events shown`;
    // A disabled button would lose the keyboard's focus.
    back.ariaDisabled = current === turns[0] && !pageAt(-1);
    forward.ariaDisabled = current === turns.at(-1) && !pageAt(1);
    if (chart) {
      const [left, right] = JSON.parse(chart.dataset.chart).x.range;
      cursor.style.setProperty("--at", Math.min((current.dataset.turn - left) / (right - left), 1));
    }
  }

  function choose() {
    show();
    history.replaceState(null, "", `#${turns[step.value].id}`);
    if (form.parentNode.getBoundingClientRect().top < 0) form.parentNode.scrollIntoView();
  }

  function move(offset) {
    if (turns[step.valueAsNumber + offset]) {
      step.valueAsNumber += offset;
      all.checked = false;
      choose();
    } else if (pageAt(offset)) {
      location.href = `${pageAt(offset).href}#turn-${+turns[step.value].dataset.turn + offset}`;
    }
  }

  function followAddress() {
    const index = turns.findIndex((turn) => `#${turn.id}` === location.hash);
    if (index >= 0) step.value = index;
    show();
  }

  back.addEventListener("click", () => move(-1));
  forward.addEventListener("click", () => move(1));
  step.addEventListener("input", () => all.checked = false);
  form.addEventListener("input", choose);
  form.addEventListener("submit", (event) => event.preventDefault());
  addEventListener("hashchange", followAddress);
  chart?.append(cursor);
  form.hidden = false;
  document.querySelector(".steps").hidden = true;
  followAddress();
}
