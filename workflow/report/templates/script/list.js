// The list of runs, with its filters.

const ROW_BATCH_SIZE = 200;
const filterForm = $("#filters");

// Return the runs that match the filters in `query`.
function filterRuns(query) {
  const [tasks, arms, tagNames] = ["task", "arm", "tag"].map((name) => query.getAll(name));
  const tagIndices = tagNames.map((tag) => tags.indexOf(tag));
  // A comparison includes only the tasks that have a run in both of its arms.
  const pairedTaskSets = query.getAll("paired").map((arm) => new Set(runs.filter((run) => run.arm === arm).map((run) => run.task)));
  return runs.filter(
    (run) =>
      (!tasks.length || tasks.includes(run.task)) &&
      (!arms.length || arms.includes(run.arm)) &&
      (!query.has("rep") || run.rep === Number(query.get("rep"))) &&
      (!tagIndices.length || tagIndices.some((tagIndex) => run.tags.includes(tagIndex))) &&
      pairedTaskSets.every((pairedTasks) => pairedTasks.has(run.task)),
  );
}

// Return the runs that match the filters in `query`, in its sort order. Unknown values are last in either direction.
function selectRuns(query) {
  const matches = filterRuns(query);
  const sortIndex = measures.findIndex((measure) => measure.name === query.get("sort"));
  if (sortIndex < 0) return matches;
  const sign = query.has("down") ? -1 : 1;
  const getSortKey = ({ values }) => (typeof values[sortIndex] === "number" ? sign * values[sortIndex] : Number.MAX_VALUE);
  return matches.sort((a, b) => getSortKey(a) - getSortKey(b));
}

// Return the measures to show. The criteria replace the totals and resources in a list that is sorted by one of them.
function listVisibleMeasures(sortName) {
  const isByCriterion = measures.some((measure) => measure.name === sortName && measure.role === "criterion");
  return measures.filter((measure, index) => {
    if (index < 2 || measure.name === sortName || measure.role === "quality") return true;
    if (measure.role === "criterion") return isByCriterion;
    return !isByCriterion && measure.name !== "charged" && runs.some((run) => run.values[index]);
  });
}

function createRow(headerNodes, cells, faults) {
  const header = createElement("th", { scope: "row" }, ...headerNodes);
  return createElement("tr", {}, header, ...cells.map((cell) => createElement("td", { className: "value" }, cell)), createElement("td", {}, faults));
}

function createRunRow(run, columns, query) {
  const subtitle = createElement("small", {}, `${run.arm}, rep ${run.rep}`);
  const cells = columns.map((measure) => {
    if (measure.name === "sound") return createElement("span", { className: `chip ${getSoundnessLabel(run)}` }, getSoundnessLabel(run));
    const range = getRunRange(run, measure);
    let text = formatRange(range, measure);
    if (measure.role !== "resource") text = text.replaceAll(/\.0+\b/g, "");
    return !range || isExact(range) || text === "unknown" ? text : `unknown (${text})`;
  });
  const faults = run.faults.map((tagIndex) => tags[tagIndex]).join("; ");
  return createRow([createElement("a", { href: buildLink("run", query, { id: run.id }) }, run.task, subtitle)], cells, faults);
}

function createMeanRow(arm, armRuns, columns) {
  const cells = columns.map((measure) => formatRange(computeMean(armRuns, measure), measure));
  return createRow([`Mean of ${arm}`, createElement("small", {}, `${armRuns.length} listed`)], cells, "");
}

// Show `values` in `select`. Several values, or one that is not in the menu, such as a check's tag, get a temporary option.
function setSelection(select, values) {
  $("[data-values]", select)?.remove();
  select.value = values[0] ?? "";
  if (values.length < 2 && select.selectedIndex >= 0) return;
  const option = new Option(values.length > 2 ? `${values[0]} and ${values.length - 1} more` : values.join(" or "));
  option.dataset.values = JSON.stringify(values);
  select.add(option);
  option.selected = true;
}

function listSelectedValues(select) {
  const [option] = select.selectedOptions;
  return option.dataset.values ? JSON.parse(option.dataset.values) : [option.value].filter(Boolean);
}

// Render the run list and its controls for `query`, and return the view's title.
function renderRunList(query) {
  const arms = query.getAll("arm");
  const matches = selectRuns(query);
  const columns = listVisibleMeasures(query.get("sort"));
  for (const name of ["task", "tag"]) setSelection(filterForm[name], query.getAll(name));
  for (const checkbox of $$("[name=arm]", filterForm)) checkbox.checked = !arms.length || arms.includes(checkbox.value);
  for (const header of $$("#runs th[data-sort]")) {
    header.hidden = !columns.some((measure) => measure.name === header.dataset.sort);
    header.ariaSort = header.dataset.sort !== query.get("sort") ? null : query.has("down") ? "descending" : "ascending";
  }
  const unsortedMatches = filterRuns(query);
  const runsByArm = Map.groupBy(unsortedMatches, (run) => run.arm);
  const visibleRuns = matches.slice(0, Number(query.get("rows")) || ROW_BATCH_SIZE);
  renderCalculation(query, unsortedMatches);
  $("#run-means").replaceChildren(...[...runsByArm].map(([arm, armRuns]) => createMeanRow(arm, armRuns, columns)));
  $("#run-rows").replaceChildren(...visibleRuns.map((run) => createRunRow(run, columns, query)));
  $("#run-count").textContent = `${matches.length} of ${runs.length} runs${query.has("rep") ? `, from rep ${query.get("rep")} alone` : ""}`;
  $("#runs th[aria-sort]")?.scrollIntoView({ block: "nearest", inline: "nearest" });
  $("#no-runs").hidden = matches.length > 0;
  $("#more").hidden = visibleRuns.length === matches.length;
  const unpairedQuery = new URLSearchParams(query);
  unpairedQuery.delete("paired");
  $("#paired").hidden = filterRuns(unpairedQuery).length === matches.length;
  return "Runs";
}

filterForm.addEventListener("change", () => {
  const { query } = parseLocation();
  for (const name of ["task", "tag", "arm", "paired", "rep"]) query.delete(name);
  for (const name of ["task", "tag"]) for (const value of listSelectedValues(filterForm[name])) query.append(name, value);
  for (const arm of new FormData(filterForm).getAll("arm")) query.append("arm", arm);
  if (!query.has("arm")) query.set("arm", "");
  replaceLocation(`#runs?${query}`);
});

for (const header of $$("#runs th[data-sort]")) {
  $("button", header).addEventListener("click", () => {
    const changes = { sort: header.dataset.sort, down: header.ariaSort === "ascending", figure: "" };
    replaceLocation(buildLink("runs", parseLocation().query, changes));
  });
}

$("#more").addEventListener("click", () =>
  replaceLocation(buildLink("runs", parseLocation().query, { rows: $("#run-rows").rows.length + ROW_BATCH_SIZE })),
);
