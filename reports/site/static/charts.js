// Has Plotly draw a chart again once a reader points at it, so that it shows values and can hide a series.
// The library is large, so a reader who only looks never loads it.
"use strict";
{
  const LIBRARY = new URL("plotly.min.js", document.currentScript.src);
  const SYMBOLS = { buy: "triangle-up", sell: "triangle-down", close: "diamond", dot: "circle" };
  const UNPOINTED = ["band", "hold", "level"];
  // The page's security policy forbids inline styles. Plotly adds none if elements have these ids.
  // The second is that of its styles for maps, and changes with its version.
  const STYLES = ["plotly.js-style-global", "17ae9e42e4fa3e7c06fe95ec91b1119e5a4c05dc79afabe050bbaba88da47580"];
  const hidden = new Set(); // It outlives the charts, which an open window's page replaces.
  let loading;

  const load = () => loading ??= new Promise((resolve, reject) => {
    const markers = STYLES.map((id) => Object.assign(document.createElement("meta"), { id, className: "no-inline-styles" }));
    document.head.append(...markers, Object.assign(document.createElement("script"), { src: LIBRARY, onload: resolve, onerror: reject }));
  });

  // Plotly reads tags in its labels, and strangers wrote the names.
  const inert = (text) => text.replace(/[&<>]/g, (one) => ({ "&": "&amp;", "<": "&lt;", ">": "&gt;" })[one]);
  const wrapped = (text) => text.match(/.{1,30}(?:\s|$)|.{1,30}/gsu).map((line) => inert(line.trim())).join("<br>");
  const percent = (y) => `${y > 0 ? "+" : y < 0 ? "−" : ""}${Math.abs(y).toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 })}%`;
  const keyOf = (chart, series) => JSON.stringify([chart.ariaLabel, series]);

  function traceOf(chart, drawn, one, xName) {
    const kind = one.kind.split(" ")[0];
    const style = getComputedStyle(drawn.querySelector(`[class="${one.kind}"]`) ?? drawn);
    const notes = one.y.map((y, index) => one.notes[index] ?? (y === null ? "" : percent(y)));
    const lone = (index) => one.y[index - 1] == null && one.y[index + 1] == null;
    return {
      x: one.x,
      y: one.y.map((y) => y === null ? null : Math.max(Math.min(y, 1e9), -1e9)),
      visible: !hidden.has(keyOf(chart, one.series)),
      mode: kind in SYMBOLS ? "markers" : one.y.some((y, index) => y !== null && lone(index)) ? "lines+markers" : "lines",
      marker: { symbol: SYMBOLS[kind] ?? "circle", size: kind in SYMBOLS ? 11 : 3, color: style.color },
      line: { color: style.color, width: kind === "band" ? 0 : parseFloat(style.strokeWidth), dash: style.strokeDasharray === "none" ? "solid" : "4px,3px" },
      fill: kind === "band" ? "toself" : "none",
      fillcolor: style.color,
      opacity: Number(style.opacity),
      hoverinfo: UNPOINTED.includes(kind) ? "skip" : "text",
      hovertext: notes.map((note, index) => [one.title, note, `${xName}: ${+one.x[index].toFixed(1)}`].filter(Boolean).map(wrapped).join("<br>")),
    };
  }

  async function draw(chart) {
    await load();
    const { x, y, traces } = JSON.parse(chart.dataset.chart);
    const still = chart.querySelector(".still"), box = getComputedStyle(chart), page = getComputedStyle(document.documentElement);
    const colour = (name) => page.getPropertyValue(name).trim();
    const axis = (one) => ({
      range: one.range, fixedrange: true, zeroline: false, gridcolor: colour("--rule"),
      tickvals: one.ticks.map((tick) => tick[0]), ticktext: one.ticks.map((tick) => tick[1]),
    });
    const plot = chart.querySelector(".plot") ?? chart.appendChild(Object.assign(document.createElement("div"), { className: "plot" }));
    await Plotly.react(plot, traces.map((one) => traceOf(chart, still, one, x.name)), {
      xaxis: { ...axis(x), showgrid: false },
      yaxis: axis(y),
      margin: { l: parseFloat(box.paddingLeft), r: parseFloat(box.paddingRight), t: parseFloat(box.paddingTop), b: parseFloat(box.paddingBottom), pad: 4 },
      font: { family: box.fontFamily, size: 12, color: colour("--soft") },
      hoverlabel: { bgcolor: colour("--paper"), bordercolor: colour("--soft"), align: "left", font: { family: box.fontFamily, color: colour("--ink") } },
      paper_bgcolor: "rgba(0,0,0,0)", plot_bgcolor: "rgba(0,0,0,0)", showlegend: false, dragmode: false, hovermode: "closest", hoverdistance: 80,
    }, { displayModeBar: false, responsive: true, showTips: false });
    chart.classList.add("plotted");
  }

  function addToggles(chart) {
    for (const item of chart.parentNode.querySelectorAll(".legend li")) {
      const toggle = document.createElement("button"), key = keyOf(chart, item.textContent);
      Object.assign(toggle, { type: "button", ariaPressed: !hidden.has(key), title: "Hide or show it" });
      toggle.append(...item.childNodes);
      item.append(toggle);
      toggle.addEventListener("click", () => {
        if (!hidden.delete(key)) hidden.add(key);
        toggle.ariaPressed = !hidden.has(key);
        draw(chart);
      });
    }
  }

  function enhance() {
    for (const chart of document.querySelectorAll(".chart")) {
      let at;
      addToggles(chart);
      for (const name of ["pointerenter", "pointermove"]) {
        chart.addEventListener(name, (event) => at = { clientX: event.clientX, clientY: event.clientY });
      }
      chart.addEventListener("pointerenter", async () => {
        await draw(chart);
        // The touch or move that began this came before Plotly was listening.
        chart.querySelector(".nsewdrag").dispatchEvent(new MouseEvent("mousemove", { ...at, bubbles: true }));
      }, { once: true });
      if (loading) draw(chart);
    }
  }

  enhance();
  document.addEventListener("replacing", () => document.querySelectorAll(".plot").forEach((plot) => Plotly.purge(plot)));
  document.addEventListener("replaced", enhance);
}
