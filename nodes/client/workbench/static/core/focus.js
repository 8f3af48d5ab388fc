// Focus is never lost. When its element goes, it returns to what opened that, or to the nearest place left.

const openers = new WeakMap();

/** For `whenAdded`: brings something that has opened into view, and gives it the focus until it closes. */
export function takeFocus(element) {
  openers.set(element, document.activeElement);
  element.focus({ preventScroll: true });
  // Its top only, since a panel may be taller than the screen.
  const { top } = element.getBoundingClientRect();
  if (top < 0 || top > innerHeight * 0.7) element.scrollIntoView({ block: "start" });
}

export function keepingFocus(draw) {
  const places = [];
  for (let each = document.activeElement; each && each !== document.body; each = each.parentElement) {
    places.push(each, openers.get(each));
  }
  draw();
  for (const place of places) {
    if (document.activeElement !== document.body) return;
    if (place?.isConnected) place.focus({ preventScroll: !(place instanceof HTMLButtonElement) });
  }
}
