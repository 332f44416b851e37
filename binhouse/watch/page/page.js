// Draws status.json and history.json. Names and errors are only ever set as text.
"use strict";

const POLL_MS = 1000;
const PATIENCE_MS = 4000;
const MOST_TABLES = 500;
const RATE_SAMPLES = 3;
const ROUTES = { direct: "MySQL → ClickHouse", capture: "MySQL → Kafka", apply: "Kafka → ClickHouse" };
const TONES = { held: "bad", recopying: "busy", copying: "busy", live: "good" };

const byId = (id) => document.getElementById(id);
const count = (n) => (n == null ? "–" : Math.round(n).toLocaleString("en"));
const brief = (n) => n.toLocaleString("en", { notation: "compact" });
const moment = (seconds) => new Date(seconds * 1000).toLocaleString("sv");
const differs = (table) => table.verified?.verdict === "different";

function duration(seconds) {
  if (seconds == null) return "–";
  for (const [unit, size] of [["d", 86400], ["h", 3600], ["min", 60]]) {
    if (seconds >= 2 * size) return `${Math.round(seconds / size)} ${unit}`;
  }
  return `${+seconds.toFixed(seconds < 1 ? 2 : seconds < 10 ? 1 : 0)} s`;
}

function bytes(n) {
  if (n == null) return "–";
  const power = Math.min(4, Math.floor(Math.log10(Math.max(n, 1)) / 3));
  return `${+(n / 1000 ** power).toPrecision(3)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.filter(Boolean));
  return node;
}
const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function chart(node, points, label, units = []) {
  if (points.length < 2) return;
  const [left, top, right, bottom] = [44, 8, node.clientWidth, node.clientHeight - 20];
  const [first, last] = [points[0][0], points.at(-1)[0]];
  const peak = Math.max(1, ...points.map(([, value]) => value));
  const unit = units.find((size) => peak > 2 * size) ?? 1;
  const step = unit * 10 ** Math.floor(Math.log10(peak / unit));
  const most = [1, 2, 4, 6, 10].map((n) => n * step).find((n) => n >= peak);
  const x = (at) => left + ((right - left) * (at - first)) / (last - first);
  const y = (value) => bottom - ((bottom - top) * value) / most;
  const line = points.map(([at, value]) => `${x(at).toFixed(1)},${y(value).toFixed(1)}`).join(" ");
  node.replaceChildren(
    ...[0, most / 2, most].flatMap((value) => [
      svg("line", { x1: left, x2: right, y1: y(value), y2: y(value) }),
      svg("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, label(value)),
    ]),
    svg("polygon", { points: `${left},${bottom} ${line} ${right},${bottom}` }),
    svg("polyline", { points: line }),
    svg("text", { x: left, y: bottom + 16 }, `${duration(last - first)} ago`),
    svg("text", { x: right, y: bottom + 16, "text-anchor": "end" }, "now"),
  );
}

function row(table) {
  const name = `${table.database}.${table.table}`;
  const total = Math.max(table.copied_rows, table.estimated_rows, 1);
  const underWay = table.copied_rows != null;
  const notes = [
    underWay && `${count(table.copied_rows)} of about ${count(total)} rows`,
    table.state !== "copying" && table.reason,
    table.state !== "live" && table.as_of && `Readers see it as of ${moment(table.as_of)}`,
    differs(table) && "It differs from MySQL. Run: binhouse verify SOURCE TARGET --repair",
  ];
  const tone = differs(table) ? "bad" : TONES[table.state];
  const figures = [
    duration(table.lag_seconds), count(table.rows.write), count(table.rows.delete),
    count(table.stored_rows), bytes(table.disk_bytes),
  ];
  return html("tr", {},
    html("td", {}, name, table.view !== name && html("small", {}, `as ${table.view}`)),
    html("td", {},
      html("span", { class: `badge ${tone}` }, table.state),
      underWay && html("progress", { value: table.copied_rows, max: total }),
      ...notes.map((note) => note && html("small", {}, note)),
    ),
    ...figures.map((figure) => html("td", {}, figure)),
  );
}

function verdict(status) {
  const some = (state) => status.tables.some((table) => table.state === state);
  if (status.last_error?.ongoing) return ["Failing", "bad"];
  if (some("held") || status.tables.some(differs)) return ["Needs attention", "bad"];
  if (some("copying") || some("recopying")) return ["Copying", "busy"];
  if (status.not_ready) return [status.tables.length ? "Behind" : "Starting", "busy"];
  return ["Healthy", "good"];
}

function announce([word, tone], notices) {
  byId("verdict").textContent = word;
  byId("verdict").className = `badge ${tone}`;
  document.title = `${word} · binhouse`;
  const shown = byId("notices");
  // Left alone while it is the same, so that a statement in it can be selected and copied.
  if (shown.textContent !== notices.map(([text]) => text).join("")) {
    shown.replaceChildren(...notices.map(([text, tone]) => html("p", { class: `notice ${tone}` }, text)));
  }
}

function draw(status, history) {
  const { last_error: error, figures } = status;
  announce(verdict(status), [
    error?.ongoing && [`Retrying: ${error.message}`, "bad"],
    status.not_ready && [`Not ready: ${status.not_ready}.`, "busy"],
  ].filter(Boolean));
  byId("route").textContent = [ROUTES[status.role], status.position].filter(Boolean).join(" · ");
  byId("lag").textContent = duration(status.lag_seconds);
  byId("stages").textContent = Object.entries(status.stages)
    .map(([stage, lag]) => `${stage} ${duration(lag)}`).join(" · ");

  const rates = history.slice(1).map(([at, , rows], index) => {
    const [earlier, , before] = history[Math.max(0, index + 1 - RATE_SAMPLES)];
    return [at, (rows - before) / Math.max(at - earlier, 0.001)];
  });
  byId("rate").textContent = count(rates.at(-1)?.[1]);
  byId("total").textContent = `${count(history.at(-1)?.[2] ?? 0)} since the start`;
  chart(byId("lag-chart"), history, duration, [86400, 3600, 60]);
  chart(byId("rate-chart"), rates, brief);

  const rank = (table) => (differs(table) ? 0 : Object.keys(TONES).indexOf(table.state));
  const rows = status.tables.toSorted((a, b) => rank(a) - rank(b)).slice(0, MOST_TABLES).map(row);
  const more = status.tables.length - rows.length;
  if (more) rows.push(html("tr", {}, html("td", { colspan: 7 }, `and ${count(more)} more`)));
  const selection = getSelection();
  if (selection.isCollapsed || !byId("tables").contains(selection.anchorNode)) {
    byId("tables").replaceChildren(...rows);
  }
  byId("figures").textContent = [
    "binlog_time_left_seconds" in figures && `Binlog kept for ${duration(figures.binlog_time_left_seconds)} more`,
    "disk_free_bytes" in figures && `${bytes(figures.disk_free_bytes)} of disk free`,
    error && !error.ongoing && `Last error, at ${moment(error.at)}: ${error.message}`,
  ].filter(Boolean).join(" · ");
}

async function poll() {
  const load = async (path) => (await fetch(path, { signal: AbortSignal.timeout(PATIENCE_MS) })).json();
  const answers = await Promise.all([load("status.json"), load("history.json")]).catch(() => null);
  setTimeout(poll, POLL_MS);
  document.body.classList.toggle("stale", !answers);
  if (answers) draw(...answers);
  else announce(["No answer", "bad"], [["sync does not answer. What is below is out of date.", "bad"]]);
}

poll();
