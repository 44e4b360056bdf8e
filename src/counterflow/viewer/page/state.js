// What every part of the page shares.

export const SEEN = 0, UNTRACKED = 1, DOUBTFUL = 2, HIDDEN = 3;

export const state = {
  video: { width: 1, height: 1 },
  times: [0],
  frame: 0, // the one on show
  picture: null,
  playing: false,
  points: [],
  selected: null, // a point's id
  status: { revision: -1, done: 0, total: 0 },
  tracks: { first: 0, stop: 0, revision: -1, values: [] },
};

const painters = [];
let isDue = false;

export function onChange(painter) {
  painters.push(painter);
}

export function change(values = {}) {
  Object.assign(state, values);
  if (isDue) return;
  isDue = true;
  requestAnimationFrame(() => {
    isDue = false;
    for (const painter of painters) painter();
  });
}

export const $ = (id) => document.getElementById(id);
export const clamp = (value, low, high) => Math.max(low, Math.min(value, high));
export const colourOf = (point) => `hsl(${(point.id * 137.5 + 50) % 360} 90% 62%)`;
export const selectedPoint = () => state.points.find((point) => point.id === state.selected);

// Where the point at `index` is on `frame`, if that is known.
export function placeOf(index, frame) {
  const { first, stop, values, columns } = state.tracks;
  const column = columns?.get(state.points[index].id);
  if (column === undefined || frame < first || frame >= stop) return null;
  const at = 4 * ((frame - first) * columns.size + column);
  const [x, y, kind, error] = values.subarray(at, at + 4);
  return kind === UNTRACKED ? null : { x, y, kind, error };
}

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children); // strings become text, never markup
  return made;
}

// A canvas's pen, cleared, and in CSS pixels.
export function freshPen(canvas) {
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  return pen;
}
