// Makes and measures elements. Text reaches the document only as text nodes, so a name cannot become markup.

const byId = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

const faint = (text) => element("span", "faint", text);

/** Orange marks what the event touched. */
function litIf(isTouched, target) {
  target.classList.toggle("lit", isTouched);
  return target;
}

/** A button whose `data` tells controls.js what a click on it means. */
function button(text, data) {
  const made = element("button", "", text);
  Object.assign(made.dataset, data);
  return made;
}

const emOf = (target) => parseFloat(getComputedStyle(target).fontSize);
const fontOf = (target, scale = 1) => `${emOf(target) * scale}px ${getComputedStyle(target).fontFamily}`;

/** Scrolls `list`, and not the page, until what lies from `top` to `bottom` in it can be seen. */
function scrollInto(list, top, bottom) {
  list.scrollTop = Math.min(Math.max(list.scrollTop, bottom - list.clientHeight), top);
}
