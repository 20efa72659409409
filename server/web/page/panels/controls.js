// Controls that show a member of the state, and change it.

import { element } from "../dom.js";
import { go, state, update, watch } from "../state.js";
import { isStored } from "../stored.js";

/** @param {string} words @param {"isInverted" | "isOwn"} member @param {AbortSignal} left */
export function checkbox(words, member, left) {
  const input = element("input", { type: "checkbox", checked: state[member] });
  input.onchange = () => update({ [member]: input.checked, block: "" });
  watch([member], () => Object.assign(input, { checked: state[member] }), left);
  return element("label", {}, input, ` ${words}`);
}

/**
 * @param {"search" | "flameSearch" | "messageSearch" | "group"} member
 * @param {Partial<HTMLInputElement>} properties
 * @param {AbortSignal} left
 */
function textBox(member, properties, left) {
  const input = element("input", { value: state[member], ...properties });
  watch(
    [member],
    () => input.value === state[member] || Object.assign(input, { value: state[member] }),
    left,
  );
  return input;
}

/** Each key that is typed into it takes effect. @type {typeof textBox} */
export function searchBox(member, properties, left) {
  const input = textBox(member, { type: "search", ...properties }, left);
  input.oninput = () => update({ [member]: input.value });
  return input;
}

/** The box in which the user names a field to group by. @param {AbortSignal} left */
export function groupBox(left) {
  const looks = {
    className: "short",
    ariaLabel: "Group by",
    placeholder: "Group by a field",
    hidden: isStored,
  };
  const input = textBox("group", looks, left);
  input.onchange = () => go({ group: input.value.trim() });
  return input;
}
