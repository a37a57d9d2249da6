// Searching for whole words and quoted phrases, whatever their case and accents.

// These scripts put no space between words, or before their particles, so a word may start anywhere in them.
const UNSPACED = ["Han", "Hiragana", "Katakana", "Hangul", "Thai", "Lao", "Khmer", "Myanmar"];
const IN_WORD = `(?![${UNSPACED.map((script) => `\\p{scx=${script}}`).join("")}])[\\p{L}\\p{N}\\p{M}]`;
const WORD_EDGE = `(?:(?<!${IN_WORD})|(?!${IN_WORD}))`;

const fold = (text) =>
  text.toLowerCase().normalize("NFKD").replace(/[\u0300-\u036f]/g, "").replaceAll("’", "'").replaceAll("ς", "σ");

/** A pattern for each word and each quoted phrase. A star at its end stands for any ending. */
function searchTerms(query) {
  const parts = fold(query).replace(/[“”„«»]/g, '"').split('"');
  const terms = parts.flatMap((part, at) => (at % 2 ? [part.trim()] : part.split(/\s+/))).filter(Boolean);
  return terms.map((term) => {
    const stem = term.replace(/(?<=.)\*$/, "");
    const literal = stem.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/g, "\\s+");
    const ending = stem === term ? WORD_EDGE : `(?:${IN_WORD})*`;
    // Looking ahead first spares the slow test for an edge at nearly every letter.
    return new RegExp(`(?=${literal})${WORD_EDGE}${literal}${ending}`, "gu");
  });
}

function hasTerm(prediction, term) {
  prediction.folded ??= prediction.texts.map((text) => fold(text.includes("&") ? lettersOf(text).join("") : text));
  return prediction.folded.some((text) => text.search(term) >= 0);
}

/** Where the terms lie: true for each of the letters from `from` to `to` that is in one. */
function searchHits(terms, letters, from, to) {
  const folded = terms.length ? letters.slice(from, to).map(fold) : [];
  const owners = folded.flatMap((letter, at) => Array(letter.length).fill(from + at));
  const [text, hits] = [folded.join(""), []];
  for (const match of terms.flatMap((term) => [...text.matchAll(term)])) {
    for (let at = owners[match.index]; at <= owners[match.index + match[0].length - 1]; at++) hits[at] = true;
  }
  return hits;
}
