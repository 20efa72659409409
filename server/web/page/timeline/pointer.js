// The mouse, on the timeline and its ruler.

import { addTooltip, onDrag, part } from "../dom.js";
import { between, jump, length, select, show, spanOf, state, update, zoom, zoomTo } from "../state.js";
import { describeShape } from "./bars.js";
import { HEADING, within } from "./places.js";
import { describePlot } from "./plot.js";
import { addressOf, shapeAt, toTime } from "./shapes.js";
import { canvas, drawn } from "./timeline.js";

/** The share of the view at which the pointer last was, for the keys to zoom at. */
export const pointer = { share: 0.5 };

/** @param {MouseEvent} event */
function locate(event) {
  const { left, top, width } = canvas.getBoundingClientRect();
  const [x, y] = [event.clientX - left, event.clientY - top];
  return { x, y, time: toTime(x, width), share: x / width };
}

/** @param {MouseEvent} event */
function shapeUnder(event) {
  const { x, y } = locate(event);
  return shapeAt(drawn.shapes, x, y);
}

/** @param {PointerEvent} down */
function selectRange(down) {
  const from = locate(down).time;
  return (/** @type {PointerEvent} */ now) =>
    update({ range: between(from, locate(now).time), isFollowing: false });
}

/** @param {PointerEvent} down */
function pan(down) {
  const { view, scroll } = state;
  return (/** @type {PointerEvent} */ now) => {
    show(view.from - ((now.clientX - down.clientX) / canvas.clientWidth) * length(view), length(view));
    update({ scroll: Math.max(0, scroll - (now.clientY - down.clientY)) });
  };
}

/** The two clicks of a double click are at most this far apart. */
const DOUBLE_CLICK_MS = 500;
/** @type {{event: MouseEvent, address: import("../types.js").Address | undefined} | undefined} */
let lastClick;

/** @param {MouseEvent} event */
function click(event) {
  // The first click may have moved its span from under the pointer.
  const { timeStamp = -Infinity, clientX = 0, clientY = 0 } = lastClick?.event ?? {};
  const isSecond =
    event.timeStamp - timeStamp < DOUBLE_CLICK_MS &&
    Math.hypot(event.clientX - clientX, event.clientY - clientY) < 3;
  if (isSecond && state.selected?.kind === "async") return;
  const shape = shapeUnder(event);
  lastClick = { event, address: shape && addressOf(shape) };
  if (!shape) return update({ selected: null });
  if (shape.row.kind === "frame time")
    return update({
      range: spanOf(addressOf(shape)),
      series: shape.row.track,
      selected: null,
      isFollowing: false,
    });
  if (state.tab !== "details") jump();
  select(addressOf(shape));
  update({ tab: "details" });
}

/** @param {WheelEvent} event */
function wheel(event) {
  event.preventDefault();
  const [across, down] = [event.deltaX, event.deltaY].map((delta) =>
    event.deltaMode === 0 ? delta : 30 * delta,
  );
  const width = length(state.view);
  if (event.shiftKey) update({ scroll: Math.max(0, state.scroll + (down || across)) });
  else if (Math.abs(across) > Math.abs(down))
    show(state.view.from + (across / canvas.clientWidth) * width, width);
  // A pinch comes as a wheel with Ctrl, in small steps.
  else zoom(Math.exp(down * (event.ctrlKey ? 0.01 : 0.003)), locate(event).share);
}

export function startPointer() {
  onDrag(canvas, (down) => (down.shiftKey ? selectRange(down) : pan(down)), click);
  onDrag(part("ruler"), selectRange, () => update({ range: null }));
  for (const id of ["timeline", "ruler"]) part(id).addEventListener("wheel", wheel, { passive: false });
  canvas.ondblclick = () => lastClick?.address?.duration && zoomTo(spanOf(lastClick.address));
  canvas.onmouseleave = () => {
    pointer.share = 0.5;
    update({ pointed: null });
  };
  addTooltip(canvas, (event) => {
    const [{ y, time, share }, shape] = [locate(event), shapeUnder(event)];
    const place = within(drawn.places, state.scroll + y, state.scroll + y + 1).at(-1);
    pointer.share = share;
    canvas.style.cursor = shape ? "pointer" : "";
    const isOnPlot = !shape && place?.track?.type === "plot";
    const isOnLine = isOnPlot && state.scroll + y >= place.top + HEADING;
    update({ pointed: isOnLine ? { track: place.id, time } : null });
    if (shape) return describeShape(shape);
    return isOnPlot ? describePlot(place, isOnLine ? time : null, canvas.clientWidth) : [];
  });
}
