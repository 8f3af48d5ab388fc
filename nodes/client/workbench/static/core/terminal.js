// What a terminal would leave on screen: colours, and only the last state of a line that was redrawn.

const ESCAPE = /\x1b(?:\[([0-9;:?]*)([@-~])|\][^\x07\x1b\n]*(?:\x07|\x1b\\)?|\([A-Z0-9]|[=>78M])?/g;

const lastDrawn = (line) => line.slice(line.replace(/\r+$/, "").lastIndexOf("\r") + 1);
const redrawn = (text) => (text.includes("\r") ? text.split("\n").map(lastDrawn).join("\n") : text);

export const plainText = (text) => redrawn(text.replace(ESCAPE, ""));

/** The text in pieces, each with the classes of its colour and weight. */
export function coloured(written) {
  const text = redrawn(written);
  const style = { colour: "", weight: "" };
  const pieces = [];
  let from = 0;
  const take = (until) => {
    if (until > from)
      pieces.push({ text: text.slice(from, until), classes: `${style.colour} ${style.weight}`.trim() });
  };
  for (const { 0: whole, 1: codes, 2: command, index } of text.matchAll(ESCAPE)) {
    take(index);
    from = index + whole.length;
    if (command === "m") restyle(style, codes);
  }
  take(text.length);
  return pieces;
}

function restyle(style, codes) {
  // The numbers that follow 38 and 48 name a colour outside the basic eight, and are no codes.
  const basic = codes.replace(/\b([34])8[;:](?:5[;:]\d*|2(?:[;:]+\d*){3})/g, (_, layer) => `${layer}9`);
  for (const code of basic.split(";").map(Number)) {
    if (code === 0 || code === 39) style.colour = "";
    if (code === 0 || code === 22) style.weight = "";
    if (code === 1) style.weight = "bold";
    if (/^[39][0-7]$/.test(code)) style.colour = `colour-${code % 10}`;
  }
}
