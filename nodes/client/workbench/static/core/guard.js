// One guard for every button: a press counts only if the person can have meant it.

const SETTLING_MS = 700;
/** @type {{x: number, y: number} | null} */
let pointer = null;

for (const type of ["pointermove", "pointerdown"]) {
  addEventListener(
    type,
    (/** @type {any} */ event) => (pointer = { x: event.clientX, y: event.clientY }),
    true,
  );
}
document.documentElement.addEventListener("pointerleave", (event) => {
  if (event.pointerType === "mouse") pointer = null;
});

addEventListener(
  "click",
  (event) => {
    const button = /** @type {Element} */ (event.target).closest("button");
    if (!button || !event.detail) return; // a key's click has no detail
    const isSecondHalf = event.detail > 1 && !button.hasAttribute("data-repeats");
    if (isSecondHalf || button.ariaDisabled) refuse(event);
  },
  true,
);
addEventListener(
  "keydown",
  (event) => {
    const addsLine = event.target instanceof HTMLTextAreaElement && !(event.ctrlKey || event.metaKey);
    if (event.repeat && event.key === "Enter" && !addsLine) refuse(event);
  },
  true,
);

function refuse(event) {
  event.preventDefault();
  event.stopPropagation();
}

/** Where the pointer is, if it is over this element. A finger counts as being where it last touched. */
export function pointerOver(element) {
  const { left, right, top, bottom } = element.getBoundingClientRect();
  if (!pointer || pointer.x < left || pointer.x > right) return null;
  return top <= pointer.y && pointer.y <= bottom ? pointer : null;
}

/** The button takes no click for a moment, since one that is on its way was meant for something else. */
export function settle(button) {
  button.ariaDisabled = "true";
  setTimeout(() => (button.ariaDisabled = null), SETTLING_MS);
}

export function guardingPointer(draw) {
  const pointedAt = () => pointer && document.elementFromPoint(pointer.x, pointer.y)?.closest("button");
  const before = pointedAt();
  draw();
  const after = pointedAt();
  if (after && after !== before) settle(after);
}
