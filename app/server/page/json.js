// JSON with its numbers intact. JavaScript would round an integer above 2^53, and write 1e999 as null.

const isAltered = (number, source) => !Number.isFinite(number) || (/^-?\d+$/.test(source) && !Number.isSafeInteger(number));

/** Such a number becomes an object that `JSON.stringify` writes as it was read. */
export const parse = (text) =>
  JSON.parse(text, (_, value, read) =>
    typeof value === "number" && read && isAltered(value, read.source) ? JSON.rawJSON(read.source) : value,
  );

export const json = (value, indent) => JSON.stringify(value ?? null, null, indent);
