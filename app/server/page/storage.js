// What this tab keeps over a reload.

export const recall = (key) => JSON.parse(sessionStorage.getItem(key));

/** Nothing, an empty text or an empty list frees the key. */
export function keep(key, value) {
  try {
    if (value === null || value.length === 0) sessionStorage.removeItem(key);
    else sessionStorage.setItem(key, JSON.stringify(value));
  } catch (error) {
    console.warn("A reload will lose this, since the tab's storage is full.", error); // It can still be sent.
  }
}
