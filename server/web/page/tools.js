// The bar above the timeline: the filter, the search for tracks, and folding.

import { ask, explain } from "./api.js";
import { byId, part } from "./dom.js";
import { go, state, update, watch, whenGrown } from "./state.js";

const filter = byId("filter", HTMLInputElement);
const search = byId("track-search", HTMLInputElement);

/** Says what is wrong with the filter. That may change as a trace grows, and with the run. */
async function checkFilter() {
  const where = state.filter;
  const problem =
    where && state.layout.events > 0 ? await ask("check", { where }).then(() => "", explain) : "";
  if (where === state.filter) Object.assign(part("filter-problem"), { textContent: problem, title: problem });
}

const applyFilter = () => filter.value.trim() === state.filter || go({ filter: filter.value.trim() });

const areAllFolded = () => state.layout.tracks.every(({ id }) => state.collapsed.includes(id));

export function startTools() {
  filter.onchange = applyFilter;
  filter.oninput = () => filter.value || applyFilter();
  search.oninput = () => update({ trackSearch: search.value, scroll: 0 });
  part("fold-all").onclick = () =>
    update({ collapsed: areAllFolded() ? [] : state.layout.tracks.map(({ id }) => id) });
  watch(["filter"], () => Object.assign(filter, { value: state.filter }));
  watch(["filter"], checkFilter);
  whenGrown(checkFilter, new AbortController().signal, () => false);
  watch(["status"], () => {
    const value = state.status.progress.scene ?? 0;
    Object.assign(part("filtering"), { value, hidden: !state.filter || value === 0 });
  });
  watch(["trackSearch"], () => Object.assign(search, { value: state.trackSearch }));
  watch(["collapsed", "layout"], () => {
    part("fold-all").textContent = areAllFolded() ? "Expand all" : "Collapse all";
  });
}
