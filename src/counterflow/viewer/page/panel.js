// The selected point: its name, its anchors and its counterfactual.

import { goTo } from "./player.js";
import { ask, command, latest } from "./server.js";
import { $, change, element, onChange, placeOf, selectedPoint, state } from "./state.js";

const KINDS = ["Visible", "", "Doubtful", "Hidden"];
let shown = null, probed = "";

function anchorButtons(point, frame) {
  const jump = element("button", { onclick: () => goTo(frame), title: "Go to this anchor" }, `◆ frame ${frame}`);
  const unpin = () => command("pin", { id: point.id, frame, xy: null });
  const remove = element("button", { onclick: unpin, title: "Remove this anchor" }, "×");
  return element("span", {}, jump, ...(point.anchors.length > 1 ? [remove] : []));
}

const probe = latest(async () => {
  const picture = $("probe-picture");
  picture.className = "stale";
  $("probe-note").textContent = "Working…";
  try {
    const blob = await (await ask(`counterfactual/${shown.id}/${state.frame}`)).blob();
    URL.revokeObjectURL(picture.src);
    Object.assign(picture, { src: URL.createObjectURL(blob), hidden: false, className: "" });
    $("probe-note").textContent = "";
  } catch (error) {
    picture.hidden = true;
    $("probe-note").textContent = error.message;
  }
});

onChange(() => {
  const point = selectedPoint();
  $("selected").hidden = !point;
  if (!point) return;
  if (point !== shown) {
    if (point.id !== shown?.id || document.activeElement !== $("name")) $("name").value = point.name;
    $("anchors").replaceChildren(...point.anchors.map(([frame]) => anchorButtons(point, frame)));
    shown = point;
  }
  const place = placeOf(state.points.indexOf(point), state.frame);
  $("reading").textContent = place
    ? `${KINDS[place.kind]} at ${place.x.toFixed(1)}, ${place.y.toFixed(1)} ± ${place.error.toFixed(1)} px`
    : "Not tracked on this frame yet";
  const wanted = `${point.id} ${state.frame} ${place?.x} ${place?.y}`;
  if ($("probe").open && !state.playing && probed !== wanted) probe((probed = wanted));
});

$("probe").ontoggle = () => change();
$("name").onchange = () =>
  command("rename", { id: shown.id, name: $("name").value }).catch((error) => {
    $("name").value = shown.name;
    throw error;
  });
