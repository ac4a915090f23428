// Shows two runs' pages side by side. The address names them, so a comparison can be shared.
"use strict";

const runs = new Map(window.RUNS);
const inputs = [...document.querySelectorAll(".pair input")];
const frames = [...document.querySelectorAll(".pair iframe")];
const shown = ["", ""];

function show(side, run) {
  if (!runs.has(run) || shown[side] === run) return;
  shown[side] = inputs[side].value = run;
  frames[side].src = `runs/${run}.html`;
}

function showAddress() {
  const asked = location.hash.slice(1).split(",");
  const newest = [...runs.keys()];
  const first = runs.has(asked[0]) ? asked[0] : newest[0];
  show(0, first);
  show(1, runs.has(asked[1]) ? asked[1] : newest.find((run) => run !== first));
}

for (const [run, name] of runs) document.getElementById("runs").append(new Option(name, run));
inputs.forEach((input, side) => {
  input.addEventListener("focus", () => input.select());
  input.addEventListener("input", () => {
    show(side, input.value.trim());
    history.replaceState(null, "", `#${shown.join(",")}`);
  });
});
addEventListener("hashchange", showAddress);
showAddress();
