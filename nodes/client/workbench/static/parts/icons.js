// Line icons on a 20 × 20 grid.

import { h } from "../core/dom.js";

const ring = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;
const RING = ring(10, 10, 7.5);

const PATHS = {
  ask: "M5 3.5h10a2 2 0 0 1 2 2v6a2 2 0 0 1-2 2H9.5L6 17v-3.5H5a2 2 0 0 1-2-2v-6a2 2 0 0 1 2-2z",
  inbox: "M3 11l2-7h10l2 7v5H3zM3 11h4l1 2h4l1-2h4",
  history: `${RING}M10 6v4l3 2`,
  pipelines: `${ring(4.5, 10, 2)}${ring(15.5, 5, 2)}${ring(15.5, 15, 2)}M6.5 10c4 0 3-5 7-5M6.5 10c4 0 3 5 7 5`,
  agents:
    "M5 7h10a1 1 0 0 1 1 1v7a1 1 0 0 1-1 1H5a1 1 0 0 1-1-1V8a1 1 0 0 1 1-1zM10 7V3.5M7.5 11v1M12.5 11v1",
  insights: "M4 16v-5M10 16V4M16 16V8",
  succeeded: `${RING}M6.8 10.2l2.2 2.3 4.2-4.8`,
  failed: `${RING}M7.5 7.5l5 5M12.5 7.5l-5 5`,
  running: "M10 2.5a7.5 7.5 0 1 1-7.5 7.5",
  waiting: `${RING}M8.3 7.5v5M11.7 7.5v5`,
  pending: RING,
  skipped: `${RING}M7 10h6`,
  cancelled: `${RING}M5 15L15 5`,
  preview: `M2 10c2-3.5 4.5-5 8-5s6 1.5 8 5c-2 3.5-4.5 5-8 5s-6-1.5-8-5z${ring(10, 10, 2)}`,
  attach:
    "M15.5 9.5l-5.8 5.8a3.3 3.3 0 0 1-4.7-4.7l6.3-6.3a2.2 2.2 0 0 1 3.1 3.1l-6.1 6.1a1.1 1.1 0 0 1-1.6-1.6L12 6.6",
  bell: "M4 14c1.5-1.5 1.5-3 1.5-6a4.5 4.5 0 0 1 9 0c0 3 0 4.5 1.5 6zM8.5 17h3",
  theme: "M16.5 12A7 7 0 1 1 8 3.5a6 6 0 0 0 8.5 8.5z",
  close: "M5 5l10 10M15 5L5 15",
  plus: "M10 4v12M4 10h12",
  minus: "M4 10h12",
  fit: "M3.5 7.5v-4h4M12.5 3.5h4v4M16.5 12.5v4h-4M7.5 16.5h-4v-4",
  play: "M6 4l10 6-10 6z",
  retry: "M16 10a6 6 0 1 1-2-4.5L16 7.5M16 3.5v4h-4",
  edit: "M4 16l1-4 8.5-8.5 3 3L8 15z",
  copy: "M7.5 7.5h9v9h-9zM12.5 7.5v-4h-9v9h4",
  download: "M10 3.5v9M6 9l4 4 4-4M4 16.5h12",
  file: "M5 3h6l4 4v10H5zM11 3v4h4",
  spark: "M10 3c.7 4.5 2.5 6.3 7 7-4.5.7-6.3 2.5-7 7-.7-4.5-2.5-6.3-7-7 4.5-.7 6.3-2.5 7-7z",
  good: "M6.5 9l3-5.5c2 0 2 2 1.5 4.5h5.5L15 16H6.5zM3.5 9v7",
  bad: "M6.5 11l3 5.5c2 0 2-2 1.5-4.5h5.5L15 4H6.5zM3.5 11V4",
};

export const icon = (name) =>
  h("svg.icon", { viewBox: "0 0 20 20", "aria-hidden": true, class: name }, h("path", { d: PATHS[name] }));
