// The bar above the timeline: the filter, the search for tracks, and folding.

import { ask, explain } from "./api.js";
import { byId, part } from "./dom.js";
import { state, update, watch } from "./state.js";

const filter = byId("filter", HTMLInputElement);
const search = byId("track-search", HTMLInputElement);

/** A filter that the collector refuses is explained, and the last one stays. */
async function applyFilter() {
  const text = filter.value.trim();
  try {
    await ask("check", { where: text });
    update({ filter: text });
    part("filter-problem").textContent = "";
  } catch (error) {
    Object.assign(part("filter-problem"), { textContent: explain(error), title: explain(error) });
  }
}

const areAllFolded = () => state.layout.tracks.every(({ id }) => state.collapsed.includes(id));

export function startTools() {
  filter.onchange = applyFilter;
  filter.oninput = () => filter.value || applyFilter();
  search.oninput = () => update({ trackSearch: search.value, scroll: 0 });
  part("fold-all").onclick = () =>
    update({ collapsed: areAllFolded() ? [] : state.layout.tracks.map(({ id }) => id) });
  watch(["filter"], () => Object.assign(filter, { value: state.filter }));
  watch(["status"], () => {
    const value = state.status.progress.scene ?? 0;
    Object.assign(part("filtering"), { value, hidden: !state.filter || value === 0 });
  });
  watch(["trackSearch"], () => Object.assign(search, { value: state.trackSearch }));
  watch(["collapsed", "layout"], () => {
    part("fold-all").textContent = areAllFolded() ? "Expand all" : "Collapse all";
  });
}
