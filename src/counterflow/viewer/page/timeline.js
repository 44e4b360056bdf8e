// A row for each point, showing where it is visible, doubtful or hidden.

import { goTo } from "./player.js";
import { ask, latest, stampOf } from "./server.js";
import { $, change, clamp, colourOf, element, freshPen, onChange, state } from "./state.js";

const canvas = $("bars"), rows = $("rows");
const setting = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);
const COLOURS = ["seen", "untracked", "doubtful", "hidden"].map(setting);
const ROW = parseFloat(setting("row")), RULER = parseFloat(setting("ruler"));
let bars = new Map(), barsFor = "", listed = null, scrolledTo = null;

const binCount = () => Math.max(1, Math.min(state.times.length, Math.floor(canvas.clientWidth / 2)));
const xOf = (frame) => ((frame + 0.5) / state.times.length) * canvas.clientWidth;
const firstRow = () => Math.floor(rows.scrollTop / ROW);
const pointsOnShow = () => state.points.slice(firstRow(), firstRow() + Math.ceil(rows.clientHeight / ROW) + 1);

const fetchBars = latest(async () => {
  const shown = pointsOnShow(), bins = binCount();
  const reply = await ask(`timeline/${bins}?${shown.map((point) => `id=${point.id}`).join("&")}`).catch(() => null);
  if (!reply) return; // a point has just gone, and the next refresh will ask again
  const states = new Uint8Array(await reply.arrayBuffer());
  bars = new Map(shown.map((point, at) => [point.id, states.subarray(at * bins, (at + 1) * bins)]));
  change();
});

function listPoints() {
  if (listed !== state.points) {
    listed = state.points;
    rows.replaceChildren(...listed.map((point) => {
      const row = element("div", { onclick: () => change({ selected: point.id }) }, element("span", {}, point.name));
      row.style.setProperty("--colour", colourOf(point));
      return row;
    }));
  }
  const row = rows.children[listed.findIndex((point) => point.id === state.selected)];
  if (row === scrolledTo) return;
  scrolledTo?.removeAttribute("aria-selected");
  row?.setAttribute("aria-selected", true);
  row?.scrollIntoView({ block: "nearest" });
  scrolledTo = row;
}

function drawRow(pen, point, top) {
  const states = bars.get(point.id) ?? [], width = canvas.clientWidth / states.length;
  for (let start = 0, stop = 1; start < states.length; stop++) {
    if (states[stop] === states[start]) continue;
    pen.fillStyle = COLOURS[states[start]];
    pen.fillRect(start * width, top + 7, (stop - start) * width, ROW - 14);
    start = stop;
  }
  pen.fillStyle = "#fff";
  for (const [frame] of point.anchors) pen.fill(new Path2D(`M${xOf(frame)} ${top + ROW / 2 - 6}l6 6l-6 6l-6 -6z`));
}

function drawRuler(pen) {
  const least = Math.max(1, (70 * state.times.length) / canvas.clientWidth), power = 10 ** Math.floor(Math.log10(least));
  const spacing = [1, 2, 5, 10].map((digit) => digit * power).find((frames) => frames >= least);
  pen.clearRect(0, 0, canvas.clientWidth, RULER);
  Object.assign(pen, { fillStyle: setting("line"), font: "11px system-ui" });
  pen.fillRect(0, RULER - 4, canvas.clientWidth, 2);
  pen.fillStyle = setting("quiet");
  for (let frame = 0; frame < state.times.length; frame += spacing) {
    pen.fillRect(xOf(frame), RULER - 11, 1, 9);
    pen.fillText(frame, xOf(frame) + 5, RULER - 11);
  }
  pen.fillStyle = setting("ink");
  pen.fillRect(xOf(state.frame) - 1, 2, 2, canvas.clientHeight);
  pen.fill(new Path2D(`M${xOf(state.frame) - 6} 1h12l-6 8z`));
}

onChange(() => {
  listPoints();
  const pen = freshPen(canvas), wanted = `${stampOf(state.status)} ${firstRow()} ${binCount()}`;
  pointsOnShow().forEach((point, at) => drawRow(pen, point, RULER + (firstRow() + at) * ROW - rows.scrollTop));
  drawRuler(pen);
  if (barsFor !== wanted) fetchBars((barsFor = wanted));
});

const scrub = (event) => goTo(Math.floor(clamp(event.offsetX / canvas.clientWidth, 0, 1) * state.times.length));
canvas.onpointerdown = (event) => {
  const point = event.offsetY > RULER && state.points[Math.floor((event.offsetY - RULER + rows.scrollTop) / ROW)];
  if (point) change({ selected: point.id });
  canvas.setPointerCapture(event.pointerId);
  scrub(event);
};
canvas.onpointermove = (event) => canvas.hasPointerCapture(event.pointerId) && scrub(event);
canvas.onwheel = (event) => rows.scrollBy(0, event.deltaY);
rows.onscroll = () => change();
