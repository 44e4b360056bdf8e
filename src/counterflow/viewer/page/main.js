// Starting up, the two bars of buttons, and the keys.

import "./panel.js";
import "./timeline.js";
import { fetchPicture, goTo, step, togglePlay } from "./player.js";
import { ask, command, refresh, tell } from "./server.js";
import { fit, zoom } from "./stage.js";
import { $, change, clamp, element, onChange, selectedPoint, state } from "./state.js";

addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  tell(event.reason.message);
});

async function jumpToDoubt(direction) {
  const only = selectedPoint() ? `&id=${state.selected}` : "";
  const found = await (await ask(`doubt/${state.frame}?direction=${direction}${only}`)).json();
  const where = `${direction > 0 ? "after" : "before"} this frame${state.status.done < state.status.total ? ", as far as it is tracked" : ""}`;
  if (!found) return tell(`${only ? "This point has no" : "No"} doubt ${where}.`);
  if (!only) tell(`${state.points.find((point) => point.id === found[1]).name} is in doubt here.`);
  return goTo(found[0]);
}

function selectNeighbour(direction) {
  const at = state.points.indexOf(selectedPoint()) + direction;
  change({ selected: state.points[clamp(at, 0, state.points.length - 1)]?.id });
}

async function download(format, suffix) {
  $("formats").hidePopover();
  if (state.status.done < state.status.total) tell("Tracking is unfinished, so some frames of this export are blank.");
  const href = URL.createObjectURL(await (await ask(`export/${format}`)).blob());
  const stem = state.video.name.replace(/\.\w+$/, "");
  element("a", { href, download: `${stem}-${suffix === `.${format}` ? "tracks" : format}${suffix}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

const buttons = {
  undo: () => command("travel", { steps: -1 }),
  redo: () => command("travel", { steps: 1 }),
  pause: () => command("pause", { paused: !state.status.paused }),
  remove: () => selectedPoint() && command("remove", { ids: [state.selected] }),
  back: () => step(-1),
  forth: () => step(1),
  play: togglePlay,
  doubt: () => jumpToDoubt(1),
  fit,
};
for (const [id, action] of Object.entries(buttons)) $(id).onclick = action;
$("frame").onchange = () => goTo($("frame").valueAsNumber);

const keys = {
  " ": togglePlay,
  arrowleft: (shift) => step(shift ? -10 : -1),
  arrowright: (shift) => step(shift ? 10 : 1),
  arrowup: () => selectNeighbour(-1),
  arrowdown: () => selectNeighbour(1),
  home: () => goTo(0),
  end: () => goTo(state.times.length - 1),
  n: (shift) => jumpToDoubt(shift ? -1 : 1),
  f: fit,
  "+": () => zoom(1.5),
  "=": () => zoom(1.5),
  "-": () => zoom(1 / 1.5),
  escape: () => change({ selected: null }),
  enter: () => {
    $("selected").hidden = !selectedPoint(); // the panel may not have been painted yet
    $("name").select();
  },
  delete: buttons.remove,
  backspace: buttons.remove,
  c: () => $("probe").toggleAttribute("open"),
  x: buttons.pause,
  e: () => $("export").click(),
  "?": () => $("help").togglePopover(),
  "ctrl+z": (shift) => (shift ? buttons.redo() : buttons.undo()),
  "ctrl+y": buttons.redo,
};

addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase(), action = keys[(event.ctrlKey || event.metaKey ? "ctrl+" : "") + key];
  if (event.target.matches("input")) return void (["enter", "escape"].includes(key) && event.target.blur());
  const isBrowsers = event.altKey || document.querySelector(":popover-open") || (key === "enter" && event.target !== document.body);
  if (!action || isBrowsers) return;
  event.preventDefault();
  action(event.shiftKey);
});
// After a click, Space and Enter must not press the same button again.
addEventListener("click", (event) => event.detail && event.target.closest("button, summary")?.blur());

onChange(() => {
  const { done, total, paused, failure, canUndo, canRedo } = state.status, isLeft = done < total;
  const share = `${Math.floor((100 * done) / total)}%`;
  Object.assign($("progress"), { hidden: !isLeft, max: total || 1, value: done });
  Object.assign($("pause"), { hidden: !isLeft, textContent: paused ? "Resume" : "Cancel" });
  $("work").textContent = failure || (isLeft ? `${paused ? "Stopped at" : "Tracking,"} ${share}` : canUndo ? "Saved" : "");
  [$("undo").disabled, $("redo").disabled, $("export").disabled] = [!canUndo, !canRedo, !state.points.length];
  $("hint").hidden = state.points.length > 0;
  $("play").textContent = state.playing ? "Stop" : "Play";
  if (document.activeElement !== $("frame")) $("frame").value = state.frame;
  $("clock").textContent = `of ${state.times.length - 1}${state.video.hasClock ? ` · ${state.times[state.frame].toFixed(3)} s` : ""}`;
});

// The first frame is shown before anything that may be slow, such as counting the frames.
const [video, picture] = await Promise.all([ask("about").then((reply) => reply.json()), fetchPicture(0)]);
change({ video, picture });
document.title = `${video.name} · counterflow`;
$("title").textContent = video.name;
$("facts").textContent = `${video.width}×${video.height}`;
$("work").title = `Work is saved in ${video.work}`;
for (const [format, [title, suffix]] of Object.entries(video.formats)) {
  const button = element("button", { onclick: () => download(format, suffix) }, title);
  button.dataset.suffix = suffix;
  $("formats").append(button);
}
change({ times: new Float64Array(await (await ask("times")).arrayBuffer()) });
await Promise.all([goTo(Number(location.hash.slice(1))), refresh()]);
$("frame").disabled = false;
