// The address is the page's one state. It has the section on screen, the filters, the page and the open folds, as in
// #topics&truth=1&open=all-topics. Every control writes the address, and `show` draws the page from it.

const SCROLL_PAUSE = 150; // milliseconds; browsers limit how often an address may be rewritten
const sections = [...document.querySelectorAll("main > section:not([hidden])")];
const folds = [...document.querySelectorAll("details[id]")];
let listed = { query: null, page: 1 };
let scrollTimer;

const isSection = (key) => sections.some(({ id }) => id === key);
const listPart = (address) => new URLSearchParams([...address].filter(([key]) => LIST_KEYS.includes(key)));
const usualSection = (address) => (String(listPart(address)) ? "predictions" : "summary");

function parseAddress(hash = location.hash) {
  const given = [...new URLSearchParams(hash.slice(1))];
  const address = new URLSearchParams(given.filter(([, value]) => value));
  address.set("section", given.map(([key]) => key).find(isSection) ?? usualSection(address));
  return address;
}

/** The present address with some `changes`, as a hash. An empty value removes its key. */
function changedAddress(changes, address = parseAddress()) {
  for (const [key, value] of Object.entries(changes)) {
    if (value) address.set(key, value);
    else address.delete(key);
  }
  const section = address.get("section");
  address.delete("section");
  const isImplied = section === "predictions" && usualSection(address) === section;
  return `#${[isImplied ? "" : section, String(address)].filter(Boolean).join("&")}`;
}

function show() {
  const address = parseAddress();
  const query = String(listPart(address));
  if (query !== listed.query) listed = { query, page: showList(address) };
  const open = address.get("open")?.split(" ") ?? [];
  for (const fold of folds) fold.open = open.includes(fold.id);
  for (const link of document.querySelectorAll("nav a")) {
    const section = parseAddress(link.hash).get("section");
    link.href = changedAddress({ section });
    link.ariaCurrent = String(section === address.get("section"));
  }
}

/** Brings the address's section on screen, and a keyboard's or a screen reader's place with it. */
function arrive() {
  const address = parseAddress();
  const section = byId(address.get("section"));
  const isAtList = section.id === "predictions" && usualSection(address) === section.id;
  if (section === sections[0]) scrollTo(0, 0);
  else (isAtList ? byId("filters") : section).scrollIntoView();
  const place = isAtList ? byId("count") : section;
  place.tabIndex = -1;
  place.focus({ preventScroll: true });
}

/** Draws an address that the browser went to by itself: on opening, on reloading, and on Back or Forward. */
function follow() {
  clearTimeout(scrollTimer);
  show();
  if (history.state?.top !== undefined) scrollTo(0, history.state.top);
  else if (location.hash) arrive();
}

/** Amends the present step of the history, with how far the page is scrolled. */
function amend(hash = location.hash) {
  history.replaceState({ ...history.state, top: scrollY }, "", new URL(hash, location.href));
  show();
}

/** Takes a new step, which Back undoes. */
function go(hash, state = {}) {
  clearTimeout(scrollTimer);
  amend();
  if (hash !== location.hash) history.pushState(state, "", new URL(hash, location.href));
  show();
}

function leadTo(hash) {
  go(hash);
  arrive();
}

function sectionOnScreen() {
  const shareOnScreen = (section) => {
    const { top, bottom, height } = section.getBoundingClientRect();
    return Math.round(Math.min(bottom, innerHeight) - Math.max(top, 0)) / Math.round(Math.min(height, innerHeight));
  };
  return sections.reduce((best, section) => (shareOnScreen(section) > shareOnScreen(best) ? section : best)).id;
}

function onFilter({ target }) {
  const hash = changedAddress({ section: "predictions", [target.id]: valueOf(target), page: "" });
  const isSearch = target.id === "search";
  if (isSearch && history.state?.isSearch) amend(hash); // a search is one step, however many letters it has
  else go(hash, { isSearch });
}

/** The navigation keeps the filters, and a figure replaces them with its own. */
function onLink(event) {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  leadTo(changedAddress({ open: parseAddress().get("open") }, parseAddress(link.hash)));
}

function onFold() {
  const open = folds.filter((fold) => fold.open).map(({ id }) => id).join(" ");
  if (open !== (parseAddress().get("open") ?? "")) amend(changedAddress({ open }));
}

function onScroll() {
  clearTimeout(scrollTimer);
  scrollTimer = setTimeout(() => amend(changedAddress({ section: sectionOnScreen() })), SCROLL_PAUSE);
}

const turnPage = (step) => leadTo(changedAddress({ section: "predictions", page: listed.page + step }));

history.scrollRestoration = "manual"; // the browser would scroll before the list has its length again
addEventListener("popstate", follow);
addEventListener("click", onLink);
addEventListener("scroll", onScroll);
for (const fold of folds) fold.addEventListener("toggle", onFold);
byId("filters").addEventListener("input", onFilter);
byId("filters").addEventListener("submit", (event) => event.preventDefault());
byId("previous").addEventListener("click", () => turnPage(-1));
byId("next").addEventListener("click", () => turnPage(1));
byId("clear").addEventListener("click", () => {
  go(changedAddress({ section: "predictions", ...Object.fromEntries(LIST_KEYS.map((key) => [key, ""])) }));
  byId("search").focus();
});
follow();
