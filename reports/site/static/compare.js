// Aligns two runs turn by turn. The address names them, so a comparison can be shared and Back works.
"use strict";
{
  const MOST_SUGGESTED = 2000;
  const runs = window.RUNS.map(([id, label, name, market, partner]) => ({ id, label, name, market, partner }));
  const inputs = [...document.querySelectorAll(".pair input")];
  const finding = document.getElementById("finding"), list = document.getElementById("turns");
  window.TURNS = Object.create(null);

  // Children that are strings become text, never markup.
  function make(tag, properties, ...children) {
    const made = Object.assign(document.createElement(tag), properties);
    made.append(...children.filter(Boolean));
    return made;
  }
  const foreign = (text) => make("bdi", {}, text);
  const banner = (...text) => make("p", { className: "banner" }, ...text);

  // A name means that setup's run on the other run's market, or else its newest.
  function find(text, other) {
    const wanted = text.toLowerCase();
    const named = runs.filter((run) => run !== other && [run.name, run.label, run.label.replace(/ \([^(]*$/, "")].some((one) => one.toLowerCase() === wanted));
    return runs.find((run) => run.id === text) ?? named.find((run) => run.market === other?.market) ?? named[0];
  }

  const load = (run) => window.TURNS[run.id] ?? new Promise((resolve, reject) => {
    document.head.append(make("script", { src: `runs/${run.id}.js`, onload: () => resolve(window.TURNS[run.id]), onerror: reject }));
  });

  function side(run, told, turn) {
    const name = make("p", { className: "side-name" }, foreign(run.label), turn?.score && ` stood at ${turn.score}`);
    if (!turn?.orders) return make("div", {}, name, make("p", {}, told.open ? "Withheld until the close." : "It had no such turn."));
    const tag = (status) => make("span", { className: `tag ${status === "filled" ? "live" : ["cancelled", "expired"].includes(status) ? "" : "warn"}` }, status);
    return make("div", {}, name,
      turn.failure && make("p", {}, tag(turn.failure)),
      ...turn.orders.map((order) => make("p", {}, foreign(order.asked), " ", tag(order.status), " ", order.got && make("small", {}, foreign(order.got)))),
      !turn.orders.length && make("p", {}, "No order."),
      turn.reason && make("pre", { className: "said" }, turn.reason));
  }

  function difference([first, second]) {
    const differs = (part) => JSON.stringify(part(first)) !== JSON.stringify(part(second));
    if (differs((turn) => [turn?.failure, turn?.orders?.map((order) => order.asked)])) return "decisions";
    return differs((turn) => turn?.orders) ? "results" : null;
  }

  function align(pair, told) {
    const open = told.some((one) => one.open), byTurn = told.map((one) => new Map(one.turns.map((turn) => [turn.turn, turn])));
    const rows = [...new Set(byTurn.flatMap((one) => [...one.keys()]))].sort((a, b) => a - b).map((number) => {
      const turns = byTurn.map((one) => one.get(number));
      return { number, turns, differs: open ? null : difference(turns) };
    });
    const first = rows.find((row) => row.differs), count = rows.filter((row) => row.differs).length;
    list.replaceChildren(...rows.map((row) => make("section", { className: `pair aligned${row.differs ? " differs" : ""}`, ...row === first && { id: "first-difference", tabIndex: -1 } },
      make("h3", {}, `Turn ${row.number} `, row.differs && make("span", { className: "tag warn" }, row === first ? "first difference" : `${row.differs} differ`)),
      ...pair.map((run, index) => side(run, told[index], row.turns[index])))));
    const jump = make("button", { type: "button", onclick: () => document.getElementById("first-difference").focus() }, "Go to it");
    const heading = (run, one) => make("div", {},
      make("h2", {}, make("a", { href: `runs/${run.id}.html` }, foreign(run.label))),
      make("p", {}, one.score ? `Score ${one.score}, ${one.status}` : `No score: ${one.status}`));
    finding.replaceChildren(make("div", {},
      make("div", { className: "pair" }, ...pair.map((run, index) => heading(run, told[index]))),
      pair[0].market !== pair[1].market && banner("These runs met different markets, so their scores do not compare."),
      make("p", { className: "verdict" },
        open ? "Orders are withheld until a window closes, so only the scores can be compared."
          : first ? `Their ${first.differs} first differ in turn ${first.number}, and ${count} of ${rows.length} turns differ. `
            : rows.length ? "They gave the same orders and got the same results in every turn." : "Neither had a trading turn.",
        first && jump)));
  }

  async function show() {
    const address = location.hash;
    const asked = address.slice(1).split(",").map((part) => new URLSearchParams(`text=${part}`).get("text").trim());
    const fail = (...text) => { finding.replaceChildren(banner(...text)); list.replaceChildren(); };
    inputs.forEach((input, index) => input.value = asked[index] ?? "");
    if (!runs.length) return fail("No run has been played yet.");
    const named = asked[1] && runs.find((run) => run.id === asked[1]);
    const first = asked[0] ? find(asked[0], named) : named ? find(named.partner ?? named.id) : runs[0];
    const second = asked[1] ? find(asked[1], first) : runs.find((run) => run.id === first?.partner);
    const missing = !first ? asked[0] : !second && asked[1];
    if (missing) return fail("No run has the id or the setup's name “", foreign(missing), "”", first && find(missing) ? ", apart from the first one." : ".");
    if (first === second) return fail("Both name the same run. Choose another, or leave the second empty.");
    if (!second) return fail("No other run met this market or has this setup. Name a second run.");
    [first, second].forEach((run, index) => inputs[index].value = run.id);
    try {
      const told = await Promise.all([first, second].map(load));
      if (location.hash === address) align([first, second], told);
    } catch {
      fail("A run's turns could not be loaded. Reload this page to try again.");
    }
  }

  const names = [...new Set(runs.map((run) => run.name))].map((name) => new Option("a setup", name));
  document.getElementById("runs").append(...names, ...runs.slice(0, MOST_SUGGESTED).map((run) => new Option(run.label, run.id)));
  for (const input of inputs) input.addEventListener("focus", () => input.select());
  document.querySelector("form").addEventListener("submit", (event) => {
    event.preventDefault();
    location.hash = inputs.map((input) => encodeURIComponent(input.value.trim())).join(",").replace(/,$/, "");
  });
  addEventListener("hashchange", show);
  show();
}
