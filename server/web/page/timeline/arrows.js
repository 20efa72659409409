// Draws flows, from the innermost zone at one end to that at the other.

import { colors } from "../paint.js";
import { clamp, state } from "../state.js";
import { CELL } from "./cells.js";
import { HEADING, ROW } from "./places.js";
import { scene } from "./scene.js";
import { read, toPixels } from "./shapes.js";

/**
 * @param {import("../paint.js").Pen} pen
 * @param {import("./places.js").Place[]} places
 * @param {import("./shapes.js").Shape[]} shapes
 * @param {number} width
 */
export function drawArrows(pen, places, shapes, width) {
  if (scene.arrows.length === 0) return;
  const tops = new Map(places.map((place) => [place.id, place.top - state.scroll + HEADING / 2]));
  const zones = Map.groupBy(
    shapes.filter(({ row }) => row.kind === "zone"),
    ({ row }) => row.track,
  );
  /** @param {number} thread @param {number} time */
  const point = (thread, time) => {
    const zone = zones
      .get(`t${thread}`)
      ?.findLast((shape) => read(shape, CELL.START) <= time && time <= read(shape, CELL.END));
    return [
      clamp(toPixels(time, width), -width, 2 * width),
      zone ? zone.top + ROW / 2 : (tops.get(`t${thread}`) ?? Number.NaN),
    ];
  };
  Object.assign(pen, { strokeStyle: colors.text, fillStyle: colors.text, globalAlpha: 0.65 });
  for (const [fromThread, start, toThread, end] of scene.arrows) {
    const [[fromX, fromY], [toX, toY]] = [point(fromThread, start), point(toThread, end)];
    if (Number.isNaN(fromY + toY)) continue;
    const bend = clamp((toX - fromX) / 2, 14, 80);
    pen.beginPath();
    pen.moveTo(fromX, fromY);
    pen.bezierCurveTo(fromX + bend, fromY, toX - bend - 5, toY, toX - 5, toY);
    pen.stroke();
    pen.fill(new Path2D(`M${toX} ${toY}l-7 -3.5v7z`));
  }
  pen.globalAlpha = 1;
}
