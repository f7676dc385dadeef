// DOM helpers. Text from ROS or from users is only ever assigned to textContent.

export const $ = (id) => document.getElementById(id);

const renderedKeys = new WeakMap();

export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children); // A string becomes a text node.
  return element;
}

export function setText(element, text, className) {
  if (element.textContent !== text) element.textContent = text;
  if (className !== undefined && element.className !== className) element.className = className;
}

// Shows `text`, and hides the element if it is empty.
export function setMessage(element, text, className) {
  setText(element, text, className);
  element.hidden = !text;
}

// Returns the cleared context. `size` is in CSS pixels. Only a new size reallocates the bitmap.
export function resetCanvas(canvas, size) {
  const [width, height] = size.map((side) => Math.round(side * devicePixelRatio));
  if (canvas.width !== width || canvas.height !== height) [canvas.width, canvas.height] = [width, height];
  const context = canvas.getContext("2d");
  context.resetTransform();
  context.clearRect(0, 0, width, height);
  return context;
}

// Rebuilds the children only if `items` changed, since replacing a button would lose its click.
export function setChildren(parent, items, createChild) {
  const key = JSON.stringify(items);
  if (renderedKeys.get(parent) !== key) parent.replaceChildren(...items.map(createChild));
  renderedKeys.set(parent, key);
}

// Buttons in place of a <select>, whose native list would keep Escape from stopping the stage.
export function setChoices(parent, names, selectedName, onChoose, getLabel = (name) => name) {
  const items = names.map((name) => [name, name === selectedName]);
  setChildren(parent, items, ([name, ariaPressed]) =>
    createElement("button", { ariaPressed, onclick: () => onChoose(name) }, getLabel(name)),
  );
}
