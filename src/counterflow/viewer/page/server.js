// Talking to the server.

import { $, change, state } from "./state.js";

export const TRAIL = 12;
const AHEAD = 48; // frames of tracks fetched past the one on show
const BUSY_MS = 120, IDLE_MS = 1500;

export async function ask(path, body) {
  const options = body && { method: "POST", body: JSON.stringify(body) };
  const reply = await fetch(`api/${path}`, options).catch(() => {
    throw new Error("The viewer has stopped. Your work is saved: run counterflow view again.");
  });
  if (!reply.ok) throw new Error(await reply.text());
  return reply;
}

let toastTimer;
export function tell(message) {
  Object.assign($("toast"), { textContent: message, hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("toast").hidden = true), 4000);
}

// A job of which one runs at a time. Calls that come meanwhile make it run once more.
export function latest(job) {
  let running = null, again = false;
  async function run() {
    try {
      while (again) {
        again = false;
        await job();
      }
    } finally {
      running = null;
    }
  }
  return () => {
    again = true;
    return (running ??= run());
  };
}

export async function tracksAround(frame) {
  const { points, status } = state;
  const first = Math.max(0, frame - TRAIL), stop = Math.min(frame + AHEAD, state.times.length);
  const reply = await ask(`tracks/${first}/${stop}`);
  if (Number(reply.headers.get("Revision")) !== status.revision) return state.tracks; // a refresh will follow
  const columns = new Map(points.map((point, index) => [point.id, index]));
  return { first, stop, columns, stamp: stampOf(status), values: new Float32Array(await reply.arrayBuffer()) };
}

export const stampOf = (status) => `${status.revision} ${status.done}`;

let pollTimer;
export const refresh = latest(async () => {
  clearTimeout(pollTimer);
  try {
    const { points = state.points, ...status } = await (await ask(`status?revision=${state.status.revision}`)).json();
    if (status.failure && !state.status.failure) tell(status.failure);
    change({ points, status });
    if (state.tracks.stamp !== stampOf(status)) {
      const tracks = await tracksAround(state.frame);
      if (tracks.first <= state.frame && state.frame < tracks.stop) change({ tracks });
    }
  } catch (error) {
    change({ status: { ...state.status, paused: true, failure: "Not connected" } });
    throw error;
  } finally {
    const { done, total, paused } = state.status;
    pollTimer = setTimeout(refresh, done < total && !paused ? BUSY_MS : IDLE_MS);
  }
});

// Edits reach the server in the order in which they were made.
let edits = Promise.resolve();
export function command(name, body) {
  const answer = edits.then(() => ask(`do/${name}`, body)).then((reply) => reply.json());
  edits = answer.catch(() => {});
  return answer.finally(refresh);
}
