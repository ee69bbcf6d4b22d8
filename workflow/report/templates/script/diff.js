// Two runs of one task side by side: their scores, their final messages, and a diff of each file.

// The alignment takes time and memory in proportion to the product of the two line counts.
const MAX_DIFF_LINE_COUNT = 3000;
const CONTEXT_LINE_COUNT = 6;
const pickerForm = $("#pickers");

// Align the strings in `a` and `b` by a longest common subsequence. Return rows [index in a, index in b], with null for a gap.
function alignLines(a, b) {
  const commonLengths = Array.from({ length: a.length + 1 }, () => new Uint16Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--) {
    for (let j = b.length - 1; j >= 0; j--) {
      commonLengths[i][j] = a[i] === b[j] ? commonLengths[i + 1][j + 1] + 1 : Math.max(commonLengths[i + 1][j], commonLengths[i][j + 1]);
    }
  }
  const rows = [];
  for (let i = 0, j = 0; i < a.length || j < b.length; ) {
    const removed = [];
    const added = [];
    while (a[i] !== b[j]) {
      if (j === b.length || (i < a.length && commonLengths[i + 1][j] >= commonLengths[i][j + 1])) removed.push(i++);
      else added.push(j++);
    }
    // A line shares its row with the one that replaces it.
    while (removed.length || added.length) rows.push([removed.shift() ?? null, added.shift() ?? null]);
    if (i < a.length) rows.push([i++, j++]);
  }
  return rows;
}

// Return the lines of the file `name` in the run page `detail`, and a note on whatever is not shown.
function readFile(detail, name) {
  const element = $$("#files [data-file]", detail).find((candidate) => candidate.dataset.file === name);
  if (!element) return { lines: [], note: $("#files .unlisted", detail) ? "not among its listed files" : "no such file" };
  const { digest } = element.dataset;
  if (!element.matches(".source")) return { lines: [], digest, note: "empty, or not shown", isPartial: true };
  const lines = createSourceLines(element, "div");
  if (!element.matches(".truncated") && lines.length <= MAX_DIFF_LINE_COUNT) return { lines, digest };
  // The last line of a truncated file may be incomplete.
  return { lines: lines.slice(0, -1).slice(0, MAX_DIFF_LINE_COUNT), digest, note: "only its start is compared", isPartial: true };
}

// Return `rows`, with each stretch of identical rows that is far from any difference in a closed <details>.
function collapseSameRows(rows) {
  const isNearDifference = (index) => rows.slice(Math.max(index - CONTEXT_LINE_COUNT, 0), index + CONTEXT_LINE_COUNT + 1).some((row) => !row.matches(".same"));
  const elements = [];
  for (let start = 0, end = 0; start < rows.length; start = end) {
    while (end < rows.length && !isNearDifference(end)) end++;
    if (end - start > CONTEXT_LINE_COUNT) {
      elements.push(createElement("details", {}, createElement("summary", {}, `${end - start} identical lines`), ...rows.slice(start, end)));
    } else elements.push(...rows.slice(start, ++end));
  }
  return elements;
}

// Create the diff of the file `name` in the two run pages `details`. `labels` name the runs.
function createFileDiff(name, details, labels) {
  const files = details.map((detail) => readFile(detail, name));
  const [a, b] = files.map(({ lines }) => lines.map((line) => line.textContent));
  const rows = alignLines(a, b);
  const isSame = ([i, j]) => a[i] === b[j];
  // Beyond the end of a partial file, it is unknown whether the other's lines differ.
  const lastComparedIndex = Math.min(...files.map(({ isPartial }, side) => (isPartial ? rows.findLastIndex((row) => row[side] !== null) : Infinity)));
  const rowElements = rows.map((row, rowIndex) => {
    const cells = row.map((lineIndex, side) => {
      if (lineIndex === null) return createElement("div", { className: "absent" });
      const line = files[side].lines[lineIndex];
      line.dataset.number = lineIndex + 1;
      return line;
    });
    const state = isSame(row) ? "same" : rowIndex > lastComparedIndex ? "uncompared" : "changed";
    return createElement("div", { className: `row ${state}` }, ...cells);
  });
  const changedCount = rowElements.filter((row) => row.matches(".changed")).length;
  const unchangedResult = files[0].digest === files[1].digest ? "no difference shown" : "differs, in line ends or in what is not shown";
  const result = changedCount ? `${changedCount} ${changedCount === 1 ? "line differs" : "lines differ"}` : unchangedResult;
  const summary = createElement("summary", {}, createElement("code", {}, name), " ", createElement("span", { className: "muted" }, result));
  const notes = files.flatMap(({ note }, side) => (note ? [createElement("p", { className: "note" }, `${labels[side]}: ${note}.`)] : []));
  return createElement("details", { className: "card" }, summary, ...notes, createElement("div", { className: "code diff" }, ...collapseSameRows(rowElements)));
}

// Return the two runs that `query` selects. A side that it leaves open gets a run of another arm.
function selectRunPair(query, choices) {
  const findArmRun = (arm) => choices.find((run) => run.arm === arm);
  let [a, b] = ["a", "b"].map((side) => runsById.get(query.get(side)) ?? findArmRun(query.get(`arm-${side}`)));
  const findOtherArmRun = (run) => choices.find((choice) => choice.arm !== run?.arm) ?? run;
  a ??= findOtherArmRun(b);
  b ??= findOtherArmRun(a);
  return [a, b];
}

// Render the two runs that `query` selects, and return the view's title.
function renderSideBySide(query) {
  pickerForm.task.value = runsById.get(query.get("a"))?.task ?? runsById.get(query.get("b"))?.task ?? query.get("task");
  if (!pickerForm.task.value) pickerForm.task.selectedIndex = 0;
  const choices = runs.filter((run) => run.task === pickerForm.task.value);
  const pair = selectRunPair(query, choices);
  const formatLabel = (run) => `${run.arm}, rep ${run.rep}`;
  const details = pair.map((run) => run && parseRunDetail(run, ""));
  ["a", "b"].forEach((side, index) => {
    const createOption = (run) => new Option(`${formatLabel(run)}: ${getSoundnessLabel(run)}`, run.id, false, run === pair[index]);
    pickerForm[side].replaceChildren(...choices.map(createOption));
    $(`#side-${side}`).replaceChildren(...(choices.length ? $$(".gist", details[index]) : ["This task has no runs."]));
    $(`#outputs-${side}`).replaceChildren(...(choices.length ? $$(".message, .pictures", details[index]) : []));
  });
  const names = new Set(details.flatMap((detail) => (detail ? $$(".source", detail).map((source) => source.dataset.file) : [])));
  const diffs = [...names].map((name) => createFileDiff(name, details, pair.map(formatLabel)));
  if (diffs.length) diffs[0].open = true;
  $("#diffs").replaceChildren(...diffs);
  return "Side by side";
}

pickerForm.addEventListener("change", ({ target }) => {
  const a = pickerForm.a.value;
  const b = pickerForm.b.value;
  const arms = { "arm-a": runsById.get(a)?.arm, "arm-b": runsById.get(b)?.arm };
  replaceLocation(buildLink("code", "", target === pickerForm.task ? { task: target.value, ...arms } : { a, b }));
});
