// Choose the view from the URL fragment, and keep its scroll position and focus across history entries.

const pageTitle = document.title;
const viewRenderers = new Map([["runs", renderRunList], ["run", renderRun], ["code", renderSideBySide]]);

// Render the view that the URL fragment selects, and return the element to scroll to.
function renderLocation() {
  const { name, query } = parseLocation();
  const view = viewRenderers.has(name) ? name : "overview";
  for (const element of $$("main > .view")) element.hidden = element.id !== view;
  const title = viewRenderers.get(view)?.(query);
  document.title = title ? `${title} · ${pageTitle}` : pageTitle;
  for (const tab of $$("header nav a")) tab.ariaCurrent = tab.hash === `#${name}` ? "page" : null;
  const tagNames = view !== "run" ? [] : query.getAll(query.has("part") ? "part" : "tag");
  const taggedElement = tagNames.map(findTaggedElement).find(Boolean);
  if (taggedElement) taggedElement.classList.add("shown");
  const target = taggedElement || (document.getElementById(query.get("part") ?? (name || view)) ?? $(`#${view}`));
  for (let ancestor = target; (ancestor = ancestor?.closest("details")); ancestor = ancestor.parentElement) ancestor.open = true;
  return target;
}

// The scroll position, focus and open <details> by history entry. `history.state` has a copy, which survives a reload.
const viewStates = new Map();
const listVisibleDetails = () => $$("main > .view:not([hidden]) details");
const listVisibleLinks = () => $$("main > .view:not([hidden]) a");
let entryId;

// Render the current location, then restore its saved view state or scroll to its target.
function handleNavigation(event) {
  const target = renderLocation();
  entryId = history.state?.entryId ?? Math.random();
  const viewState = event?.type === "click" ? null : (viewStates.get(entryId) ?? history.state?.viewState);
  history.replaceState({ entryId, viewState }, "");
  if (viewState) listVisibleDetails().forEach((details, index) => (details.open = viewState.openFlags[index]));
  target.tabIndex = -1;
  // Focus stays on Next, so that Enter steps through the runs.
  const isPaging = !$("#run").hidden && document.activeElement.closest(".pager") && !parseLocation().query.has("part");
  if (!isPaging) (listVisibleLinks()[viewState?.focusIndex] ?? target).focus({ preventScroll: true });
  if (viewState) scrollTo(0, viewState.scrollTop);
  else if (target.matches(".view")) scrollTo(0, 0);
  else target.scrollIntoView({ block: target.matches(".shown") ? "center" : "start" });
}

function saveViewState(event) {
  // Following a link scrolls before hashchange fires, and that scroll belongs to the next entry.
  if (history.state?.entryId !== entryId) return;
  const viewState = {
    scrollTop: scrollY,
    focusIndex: listVisibleLinks().indexOf(document.activeElement),
    openFlags: listVisibleDetails().map((details) => details.open),
  };
  viewStates.set(entryId, viewState);
  // Browsers rate-limit writes to the history.
  if (event.type !== "scroll") history.replaceState({ entryId, viewState }, "");
}
for (const type of ["scroll", "scrollend", "click", "beforeunload"]) addEventListener(type, saveViewState, { capture: true });

// A link to the current URL fires no hashchange.
addEventListener("click", (event) => {
  if (event.target.closest("a")?.href !== location.href) return;
  event.preventDefault();
  handleNavigation(event);
});

// Render `hash` without a new history entry, so that Back leaves the view in one step after any control changes.
function replaceLocation(hash) {
  history.replaceState({ entryId }, "", hash);
  renderLocation();
}

function startNavigation() {
  history.scrollRestoration = "manual";
  addEventListener("hashchange", handleNavigation);
  handleNavigation();
}

const compressedPages = $("#compressed-pages").textContent;
if (compressedPages) decompressRunPages(compressedPages).then(startNavigation);
else startNavigation();
