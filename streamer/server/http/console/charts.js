// Charts as SVG, drawn at the size they are shown. A call's trace is a list of [seconds, llr, jensen, route].
import { put, svg } from "./dom.js";
import { score, seconds } from "./formats.js";
import { turns } from "./verdicts.js";

const MARGIN = { left: 44, right: 12, top: 8, bottom: 22 };
const TURN_ROW = 17;
const round = (value) => Math.round(value * 10) / 10;
const scale = (low, high, from, to) => (value) => round(from + ((value - low) / (high - low)) * (to - from));
const text = (x, y, words, more = {}) => svg("text", { x, y, ...more }, words);
const rule = (x1, x2, y, more) => svg("line", { x1, x2, y1: y, y2: y, ...more });
const line = (points, x, y) =>
  svg("polyline", { class: "trace", points: points.map(([at, value]) => `${x(at)},${y(value)}`).join(" ") });

/** One column of the trace. A long call's trace is thinned, so its latest state is added. */
function series(call, column) {
  const rows = [...call.trace, [call.seconds, call.llr, call.jensen, call.route]];
  return rows.filter((row) => row[column] != null).map((row) => [row[0], row[column], row[3]]);
}

/** A call that failed has a trace, but no `seconds`. */
const timeSpan = (call) => Math.max(6, call.seconds ?? 0, call.trace.at(-1)?.[0] ?? 0);

function scoreRange(points, [reject, accept]) {
  const values = points.map(([, llr]) => llr);
  const room = (accept - reject) / 2;
  return [Math.min(reject - room, ...values.map((llr) => llr - 1)), Math.max(accept + room, ...values.map((llr) => llr + 1))];
}

function zones([reject, accept], left, right, top, bottom, y) {
  const zone = (tone, from, to, limit) => [
    svg("rect", { class: "zone", "data-tone": tone, x: left, width: right - left, y: from, height: to - from }),
    rule(left, right, limit, { class: "limit", "data-tone": tone }),
  ];
  return [...zone("good", top, y(accept), y(accept)), ...zone("bad", y(reject), bottom, y(reject))];
}

function draw(parent, description, paint) {
  const { clientWidth: width, clientHeight: height } = parent;
  if (!width) return;
  const box = { left: MARGIN.left, right: width - MARGIN.right, top: MARGIN.top, bottom: height - MARGIN.bottom };
  put(parent, svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": description }, paint(box)));
}

const middle = (box, words) =>
  text((box.left + box.right) / 2, (box.top + box.bottom) / 2 + 4, words, { "text-anchor": "middle" });
const tick = (box, y, words) => text(box.left - 8, y + 4, words, { "text-anchor": "end" });

function timeAxis(box, call) {
  const span = timeSpan(call);
  const x = scale(0, span, box.left, box.right);
  const step = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600].find((each) => x(each) - box.left >= 56) ?? 7200;
  const marks = [rule(box.left, box.right, box.bottom, { class: "axis" })];
  for (let at = 0; at <= span; at += step) {
    const label = step < 60 ? `${at} s` : `${at / 60} min`;
    marks.push(text(x(at), box.bottom + 17, label, { "text-anchor": box.right - x(at) < 12 ? "end" : "middle" }));
  }
  return [x, marks];
}

export function scoreChart(parent, call) {
  const points = call.boundaries ? series(call, 1) : [];
  const [reject, accept] = points.length ? call.boundaries : [-1, 1];
  const description = points.length
    ? `Score ${score(call.llr)}. It accepts above ${score(accept)} and rejects below ${score(reject)}.` +
      turns(call).map(([at, words]) => ` ${words} at ${seconds(at)}.`).join("")
    : "No score yet";
  draw(parent, description, (whole) => {
    const box = { ...whole, top: whole.top + TURN_ROW * turns(call).length };
    const [x, marks] = timeAxis(box, call);
    const y = scale(...scoreRange(points, [reject, accept]), box.bottom, box.top);
    const label = (words, tone, height) => text(box.left + 8, height, words, { class: "label", "data-tone": tone });
    marks.push(...zones([reject, accept], box.left, box.right, box.top, box.bottom, y));
    marks.push(label("Accept", "good", box.top + 15), label("Reject", "bad", box.bottom - 7));
    if (!points.length) return [...marks, middle(box, "No score yet")];
    const [at, llr] = points.at(-1);
    const dot = svg("circle", { class: "dot", cx: x(at), cy: y(llr), r: 4.5 });
    marks.push(tick(box, y(accept), score(accept)), tick(box, y(reject), score(reject)), line(points, x, y), dot);
    return [...marks, turns(call).map((turn, index) => turnMark(box, x, turn, box.top - TURN_ROW * index)).reverse()];
  });
}

/** An upright line, with its words in a row of their own above the chart. */
function turnMark(box, x, [at, words, tone], top) {
  const anchor = ["start", "middle", "end"][Math.min(2, Math.floor((3 * x(at)) / box.right))];
  const upright = svg("line", { class: "turn", x1: x(at), x2: x(at), y1: top, y2: box.bottom });
  const label = text(x(at), top - 4, `${words} at ${seconds(at)}`, { class: "label", "text-anchor": anchor });
  return svg("g", { "data-tone": tone }, upright, label);
}

export function sparkline(call) {
  const points = call.boundaries ? series(call, 1) : [];
  const frame = { class: "spark", viewBox: "0 0 200 36", preserveAspectRatio: "none", "aria-hidden": true };
  if (!points.length) return svg("svg", frame, rule(0, 200, 18, { class: "axis" }));
  const y = scale(...scoreRange(points, call.boundaries), 35, 1);
  const x = scale(0, timeSpan(call), 1, 199);
  return svg("svg", frame, zones(call.boundaries, 0, 200, 0, 36, y), line(points, x, y));
}

/** A filled dot is an update scored on the transform route, and a hollow one on CMS. */
export function jensenChart(parent, call) {
  const points = series(call, 2);
  const threshold = call.jensen_threshold;
  const description = `Jensen difference ${call.jensen?.toFixed(3) ?? "unknown"}; threshold ${threshold.toFixed(3)}`;
  draw(parent, description, (box) => {
    const [x, marks] = timeAxis(box, call);
    if (!points.length) return [...marks, middle(box, "Not measured yet")];
    const highest = Math.max(2 * threshold, 0.001, ...points.map(([, jensen]) => jensen));
    const y = scale(0, highest, box.bottom, box.top + 22);
    const dot = (cx, cy, route) => svg("circle", { class: route === "cms" ? "dot hollow" : "dot", cx, cy, r: 3 });
    const stride = Math.ceil(points.length / 30);
    const dots = points.filter((_, index) => (points.length - 1 - index) % stride === 0);
    const key = (left, route, words) => [dot(left, box.top + 2, route), text(left + 8, box.top + 6, words)];
    return [
      ...marks,
      ...key(box.left + 3, "transform", "Transform"),
      ...key(box.left + 95, "cms", "CMS"),
      tick(box, y(0), "0"),
      tick(box, y(highest), highest.toFixed(3)),
      rule(box.left, box.right, y(threshold), { class: "limit", "data-tone": "plain" }),
      line(points, x, y),
      ...dots.map(([at, jensen, route]) => dot(x(at), y(jensen), route)),
      text(box.right, y(threshold) - 5, `Threshold ${threshold.toFixed(3)}`, { class: "label", "text-anchor": "end" }),
    ];
  });
}

export function clusterChart(parent, posteriors) {
  const percent = (share) => `${Math.round(100 * share)}%`;
  const description = posteriors.map((share, index) => `cluster ${index}: ${percent(share)}`).join(", ");
  draw(parent, description || "Not measured yet", (box) => {
    const axis = rule(0, box.right, box.bottom, { class: "axis" });
    if (!posteriors.length) return [axis, middle(box, "Not measured yet")];
    const best = Math.max(...posteriors);
    const y = scale(0, best, box.bottom, box.top + 14);
    const slot = box.right / posteriors.length;
    const bars = posteriors.flatMap((share, index) => {
      const center = round((index + 0.5) * slot);
      const shape = { x: round(center - 0.35 * slot), width: round(0.7 * slot), y: y(share), height: round(box.bottom - y(share)) };
      const isBest = share === best;
      return [
        svg("rect", { class: isBest ? "bar best" : "bar", rx: 2, ...shape }),
        (isBest || index % Math.ceil(22 / slot) === 0) && text(center, box.bottom + 17, index, { "text-anchor": "middle" }),
        (isBest || slot > 30) && text(center, y(share) - 5, percent(share), { "text-anchor": "middle", class: isBest ? "label" : null }),
      ];
    });
    return [axis, ...bars];
  });
}
