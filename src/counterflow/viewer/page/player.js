// Showing exact frames. A picture and its tracks change together, and playing slows down rather than skip.

import { TRAIL, ask, latest, stampOf, tracksAround } from "./server.js";
import { change, clamp, state } from "./state.js";

const FPS_WITHOUT_CLOCK = 25;
let wanted = 0;
let upcoming = {};

export const fetchPicture = async (frame) => createImageBitmap(await (await ask(`frame/${frame}`)).blob());

const show = latest(async () => {
  const frame = wanted, { first, stop, stamp } = state.tracks;
  const isCovered = first <= Math.max(0, frame - TRAIL) && frame < stop && stamp === stampOf(state.status);
  const early = upcoming.frame === frame && upcoming.picture;
  upcoming = {};
  const [picture, tracks] = await Promise.all([early || fetchPicture(frame), isCovered || tracksAround(frame)]);
  state.picture?.close();
  change({ frame, picture, ...(isCovered ? {} : { tracks }) });
  history.replaceState(null, "", state.playing ? location.hash : `#${frame}`);
});

export function goTo(frame) {
  change({ playing: false });
  wanted = clamp(Math.round(frame) || 0, 0, state.times.length - 1);
  return show();
}

export const step = (frames) => goTo(wanted + frames);

let run = 0;
export async function togglePlay() {
  const last = state.times.length - 1, mine = ++run;
  if (state.playing) return goTo(state.frame);
  if (state.frame === last) await goTo(0);
  change({ playing: true });
  let due = performance.now();
  while (wanted < last) {
    const frame = wanted + 1, seconds = state.times[frame] - state.times[frame - 1];
    upcoming = { frame, picture: fetchPicture(frame) };
    due = Math.max(due + (1000 * seconds) / (state.video.hasClock ? 1 : FPS_WITHOUT_CLOCK), performance.now());
    await new Promise((wake) => setTimeout(wake, due - performance.now()));
    if (!state.playing || run !== mine) return;
    wanted = frame;
    await show();
  }
  return goTo(last);
}
