// The picture and its points: drawing, zooming, adding and correcting.

import { goTo } from "./player.js";
import { TRAIL, command } from "./server.js";
import { $, DOUBTFUL, HIDDEN, change, clamp, colourOf, freshPen, onChange, placeOf, selectedPoint, state } from "./state.js";

const GRAB = 9, SLOP = 4, MOST_LABELS = 20, MOST_ZOOM = 64;
const canvas = $("stage");
const view = { scale: 1, x: 0, y: 0, fitted: true }; // where the picture's corner is on the canvas
let gesture = null;

// A pixel's centre has whole coordinates.
const toScreen = ({ x, y }) => [view.x + (x + 0.5) * view.scale, view.y + (y + 0.5) * view.scale];
const toVideo = ([x, y]) => ({ x: (x - view.x) / view.scale - 0.5, y: (y - view.y) / view.scale - 0.5 });
const inside = ({ x, y }) => [clamp(x, -0.5, state.video.width - 0.5), clamp(y, -0.5, state.video.height - 0.5)];
const fittingScale = () => Math.min(canvas.clientWidth / state.video.width, canvas.clientHeight / state.video.height);

function pointer(event) {
  const box = canvas.getBoundingClientRect();
  return [event.clientX - box.left, event.clientY - box.top];
}

export function fit() {
  view.fitted = true;
  change();
}

export function zoom(factor, [x, y] = [canvas.clientWidth / 2, canvas.clientHeight / 2]) {
  const growth = clamp(view.scale * factor, fittingScale() / 2, MOST_ZOOM) / view.scale;
  Object.assign(view, { scale: view.scale * growth, x: x - (x - view.x) * growth, y: y - (y - view.y) * growth, fitted: false });
  change();
}

function pointUnder([x, y]) {
  let best = null, nearest = GRAB;
  state.points.forEach((point, index) => {
    const place = placeOf(index, state.frame), [px, py] = place ? toScreen(place) : [Infinity, 0];
    const distance = Math.hypot(px - x, py - y) - (point.id === state.selected);
    if (distance < nearest) [best, nearest] = [{ id: point.id, grip: [px - x, py - y] }, distance];
  });
  return best;
}

function boxPlaces({ from, to }) {
  const [[x0, y0], [x1, y1]] = [from, to].map((corner) => inside(toVideo(corner)));
  const count = clamp(Math.round($("box-count").valueAsNumber) || 1, 1, 1000);
  if (x0 === x1 || y0 === y1) return [];
  const across = clamp(Math.round(Math.sqrt(count * Math.abs((x1 - x0) / (y1 - y0)))), 1, count);
  const down = Math.round(count / across);
  return Array.from({ length: across * down }, (_, at) => [
    x0 + ((x1 - x0) * ((at % across) + 0.5)) / across,
    y0 + ((y1 - y0) * (Math.floor(at / across) + 0.5)) / down,
  ]);
}

const draggedTo = ({ to, held }) => inside(toVideo([to[0] + held.grip[0], to[1] + held.grip[1]]));

async function add(frame, places) {
  if (!places.length) return;
  const ids = await command("add", { frame, places, name: $("new-name").value.trim() });
  change({ selected: ids.length === 1 ? ids[0] : null });
}

canvas.onpointerdown = (event) => {
  const from = pointer(event), pans = event.button !== 0 || event.altKey;
  if (!pans && state.playing) return goTo(state.frame);
  canvas.setPointerCapture(event.pointerId);
  gesture = { from, to: from, pans, frame: state.frame, held: pans || event.shiftKey ? null : pointUnder(from) };
  if (gesture.held) change({ selected: gesture.held.id });
};

canvas.onpointermove = (event) => {
  const to = pointer(event);
  if (!gesture) return void (canvas.style.cursor = pointUnder(to) ? "move" : "");
  if (gesture.pans) Object.assign(view, { x: view.x + to[0] - gesture.to[0], y: view.y + to[1] - gesture.to[1], fitted: false });
  gesture.to = to;
  gesture.moved ||= Math.hypot(to[0] - gesture.from[0], to[1] - gesture.from[1]) > (gesture.held ? 1.5 : SLOP);
  change();
};

canvas.onpointerup = (event) => {
  const done = gesture;
  canvas.onpointercancel();
  if (!done || done.pans) return;
  const { frame, held, moved } = done, place = toVideo(done.from), xy = inside(place);
  if (held) return moved && command("pin", { id: held.id, frame, xy: draggedTo(done) });
  if (moved) return add(frame, boxPlaces(done));
  if (xy[0] !== place.x || xy[1] !== place.y) return change({ selected: null });
  return event.shiftKey && selectedPoint() ? command("pin", { id: state.selected, frame, xy }) : add(frame, [xy]);
};

canvas.onpointercancel = () => change((gesture = null) ?? {});
canvas.oncontextmenu = (event) => event.preventDefault();
canvas.onwheel = (event) => {
  event.preventDefault();
  zoom(Math.exp(-clamp(event.deltaY * (event.deltaMode ? 30 : 1), -150, 150) / 400), pointer(event));
};
new ResizeObserver(() => change()).observe(canvas);

function drawTrail(pen, index) {
  pen.beginPath();
  let isDown = false;
  for (let frame = state.frame - TRAIL; frame <= state.frame; frame++) {
    const place = placeOf(index, frame), isSeen = place && place.kind !== HIDDEN;
    if (isSeen) pen[isDown ? "lineTo" : "moveTo"](...toScreen(place));
    isDown = isSeen;
  }
  pen.stroke();
}

function circle(pen, [x, y], radius, stroke, fill) {
  pen.beginPath();
  pen.arc(x, y, radius, 0, 2 * Math.PI);
  Object.assign(pen, { strokeStyle: stroke, fillStyle: fill ?? "transparent" });
  pen.fill();
  pen.stroke();
}

function drawPoint(pen, point, index) {
  const colour = colourOf(point), isSelected = point.id === state.selected, isFew = state.points.length <= MOST_LABELS;
  let place = placeOf(index, state.frame);
  if (gesture?.moved && gesture.held?.id === point.id) {
    const [x, y] = draggedTo(gesture);
    place = { x, y };
  }
  Object.assign(pen, { strokeStyle: colour, lineWidth: 1.5, globalAlpha: 0.65 });
  drawTrail(pen, index);
  pen.globalAlpha = 1;
  if (!place) return;
  const at = toScreen(place), radius = isFew ? 4.5 : 3.5;
  if (place.kind === HIDDEN) circle(pen, at, radius, colour);
  else circle(pen, at, isSelected ? 2.5 : radius, "#000a", colour);
  if (isSelected || place.kind === DOUBTFUL) circle(pen, at, isSelected ? 10 : 7, place.kind === DOUBTFUL ? "#f2b33d" : "#fff");
  if (!isSelected && !isFew) return;
  Object.assign(pen, { font: "12px system-ui", strokeStyle: "#000b", fillStyle: "#fff", lineWidth: 3 });
  pen.strokeText(point.name, at[0] + 13, at[1] - 7);
  pen.fillText(point.name, at[0] + 13, at[1] - 7);
}

onChange(() => {
  const pen = freshPen(canvas), { width, height } = state.video;
  if (view.fitted) {
    const scale = fittingScale();
    Object.assign(view, { scale, x: (canvas.clientWidth - width * scale) / 2, y: (canvas.clientHeight - height * scale) / 2 });
  }
  Object.assign(pen, { imageSmoothingEnabled: view.scale < 6, lineJoin: "round" });
  if (state.picture) pen.drawImage(state.picture, view.x, view.y, width * view.scale, height * view.scale);
  state.points.forEach((point, index) => drawPoint(pen, point, index));
  if (gesture?.moved && !gesture.pans && !gesture.held) {
    const { from, to } = gesture;
    Object.assign(pen, { strokeStyle: "#fff", lineWidth: 1 });
    pen.strokeRect(...from, to[0] - from[0], to[1] - from[1]);
    for (const [x, y] of boxPlaces(gesture)) circle(pen, toScreen({ x, y }), 2.5, "#000a", "#fff");
  }
  canvas.dataset.frame = state.picture ? state.frame : "";
});
