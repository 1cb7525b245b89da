// Keeps the items of a sorted list from moving while the user aims at them.

/** The whole order is held this long after the last pointer movement or key press. */
const HOLD_MS = 3000;

/**
 * Return `stabilize(items)`, which reorders the latest sorted `items`. After the hold, only the item under the pointer
 * or with the keyboard focus retains its index, so a parked pointer hides no urgent item. A held item that no longer
 * exists is retained with `isRemoved`. Elements of items in `container` have the attribute `data-key`.
 */
export function createOrderStabilizer(container, getKey, onRelease) {
  let [previousItems, holdEndTime] = [[], 0];
  const hold = () => (holdEndTime = performance.now() + HOLD_MS);
  container.addEventListener("pointermove", hold);
  container.addEventListener("keydown", hold);
  container.addEventListener("pointerleave", (event) => {
    if (event.pointerType === "mouse") holdEndTime = 0;
    onRelease();
  });

  function reorder(items) {
    const isHeld = performance.now() < holdEndTime;
    const selector = matchMedia("(hover: none)").matches ? ":has(:focus-visible)" : ":is(:hover, :has(:focus-visible))";
    const pinnedKeys = [...container.querySelectorAll(`[data-key]${selector}`)].map(({ dataset }) => dataset.key);
    if (!isHeld && !pinnedKeys.length) return items;
    const remaining = new Map(items.map((item) => [getKey(item), item]));
    const pinned = [...previousItems.entries()]
      .filter(([, item]) => isHeld || pinnedKeys.includes(getKey(item)))
      .map(([index, item]) => [index, remaining.get(getKey(item)) ?? { ...item, isRemoved: true }]);
    for (const [, item] of pinned) remaining.delete(getKey(item));
    if (isHeld) return [...pinned.map(([, item]) => item), ...remaining.values()];
    const ordered = [...remaining.values()];
    // Removed items fill the list up to a pinned index.
    const pinnedItems = new Set(pinned.map(([index]) => previousItems[index]));
    const fillers = previousItems.filter((item) => !pinnedItems.has(item) && !remaining.has(getKey(item)));
    for (const [index, item] of pinned) {
      while (ordered.length < index && fillers.length) ordered.push({ ...fillers.shift(), isRemoved: true });
      ordered.splice(index, 0, item);
    }
    return ordered;
  }

  return {
    stabilize: (items) => (previousItems = reorder(items)),
    /** Discard the held order, after the user has changed the sorting or the filters. */
    reset: () => (previousItems = []),
  };
}

/** Make `elements` the children of `parent`, moving as few as possible and retaining the focus. */
export function reconcileChildren(parent, elements, fallbackFocus) {
  const [focused, retained] = [document.activeElement, new Set(elements)];
  const hadFocus = parent.contains(focused);
  for (const child of [...parent.children]) if (!retained.has(child)) child.remove();
  const pinned = elements.find((element) => element.parentNode && element.matches(":hover, :focus-within"));
  elements.forEach((element, index) => {
    // Moving an element cancels a click on it, so the others move around the pinned one.
    while (element === pinned && parent.children[index] !== element) parent.append(parent.children[index]);
    if (element !== parent.children[index]) parent.insertBefore(element, parent.children[index] ?? null);
  });
  if (hadFocus && document.activeElement !== focused)
    (focused.isConnected ? focused : fallbackFocus).focus({ preventScroll: true });
}
